from collections import Counter
from itertools import permutations
from math import exp, log

import pytest
from hypothesis import given
from hypothesis import strategies as st

from disentangle import Intent, Label
from disentangle.messages import Gold
from disentangle.metrics import Comparison
from tests.helpers import seeded


def scores(true, found, labelled=()):
    return {name: score.value / 100 for name, score in Comparison(true, found).scores(labelled).items()}


def test_a_case_worked_by_hand():
    true_entropy = log(3) - 2 / 3 * log(2)
    assert scores("aaaabb", "xxyyzz") == pytest.approx(
        {
            "vi": 1 - 4 / 6 * log(2) / log(6),
            "ari": (3 - 7 * 3 / 15) / (5 - 7 * 3 / 15),
            "nmi": 2 * true_entropy / (true_entropy + log(3)),
            "one_to_one": 4 / 6,
            "shen_f": (4 * 2 / 3 + 2) / 6,
            "exact_f1": 2 / 5,
            "dld": (0.8 * 2 / 3 + 0.2 / (1 + exp(2 - 5)) + 1) / 2,
        }
    )


@pytest.mark.parametrize(("true", "found"), [("aabbc", "yyxxz"), ("aa", "xx")])
def test_a_perfect_answer_scores_full_marks_whatever_its_keys(true, found):
    assert list(scores(true, found).values()) == pytest.approx([1] * 7)


def test_links_intents_and_calibration_by_hand():
    asks, tells = Intent.ORIGINAL_QUESTION, Intent.INFORMATION_GIVING
    labelled = [
        (Gold("a", ("1",), asks), Label("1", "x", None, asks, 0.9)),
        (Gold("a", ("1",), tells), Label("2", "x", "1", asks, 0.9)),
        (Gold("a", ("1", "2")), Label("3", "y", None, tells, 0.6)),
    ]
    found = scores("aaa", "xxy", labelled)
    assert found["link_f1"] == pytest.approx(2 * 2 / (4 + 3))
    assert found["intent_macro_f1"] == pytest.approx((2 / 3 + 0) / 2)
    assert found["calibration_error"] == pytest.approx((0.2 + 0.6) / 3)


def test_the_interval_holds_the_score_and_narrows_with_more_data():
    def interval(copies):
        true, found = ([(n, key) for n in range(copies) for key in keys] for keys in ("aaaabb", "xxyyzz"))
        score = Comparison(true, found).scores()["one_to_one"]
        assert score.low < score.value < score.high
        return score.high - score.low

    assert interval(400) < interval(25) / 3


@seeded
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1, max_size=25))
def test_one_to_one_is_the_best_of_all_pairings(pairs):
    cells = Counter(pairs)
    best = max(sum(cells[cell] for cell in enumerate(order)) for order in permutations(range(5)))
    assert scores(*zip(*pairs, strict=True))["one_to_one"] == pytest.approx(best / len(pairs))
