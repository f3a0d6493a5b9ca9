from collections import Counter
from itertools import permutations
from math import log

import pytest
from hypothesis import given
from hypothesis import strategies as st

from disentangle.metrics import conversation_scores, macro_f1
from tests.helpers import seeded


def test_a_case_worked_by_hand():
    assert conversation_scores("aaaabb", "xxyyzz") == pytest.approx(
        {
            "vi": 100 * (1 - 4 / 6 * log(2) / log(6)),
            "ari": 100 * (3 - 7 * 3 / 15) / (5 - 7 * 3 / 15),
            "one_to_one": 100 * 4 / 6,
            "shen_f": 100 * (4 * 2 / 3 + 2) / 6,
            "exact_f1": 100 * 2 / 5,
        }
    )


def test_a_perfect_answer_scores_100_whatever_its_keys():
    assert conversation_scores("aabbc", "yyxxz") == pytest.approx(
        dict.fromkeys(conversation_scores("a", "a"), 100)
    )


def test_macro_f1_weighs_classes_equally():
    assert macro_f1("aaab", "aaaa") == pytest.approx((600 / 7 + 0) / 2)


@seeded
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1, max_size=25))
def test_one_to_one_is_the_best_of_all_pairings(pairs):
    cells = Counter(pairs)
    best = max(sum(cells[cell] for cell in enumerate(order)) for order in permutations(range(5)))
    assert conversation_scores(*zip(*pairs, strict=True))["one_to_one"] == pytest.approx(
        100 * best / len(pairs)
    )
