import pytest
from hypothesis import given
from hypothesis import strategies as st

from disentangle.mentions import Roster, person
from disentangle.reach import Reach
from tests.helpers import said, seeded


@pytest.fixture
def roster(model):
    known = Roster(model.lexicon)
    for user, name in [("Rosalind_", None), ("help", None), ("U42", "Kwabena Osei")]:
        known.meet(said(1, user, user_name=name))
    return known


@pytest.mark.parametrize(
    ("text", "people", "rest"),
    [
        ("rosalind: try again", ["Rosalind_"], "try again"),
        ("rosa, try again", ["Rosalind_"], "try again"),
        ("ask Rosalind_ about it", ["Rosalind_"], "ask someone about it"),
        ("<@U42> @stranger look", ["U42", "stranger"], "look"),
        ("thanks kwabena!", ["U42"], "thanks someone!"),
        ("help: are you there?", ["help"], "are you there?"),
        ("I need help with this", [], "I need help with this"),
        ("write to me@example.com", [], "write to me@example.com"),
    ],
)
def test_mentions(roster, text, people, rest):
    found = roster.find(text)
    assert (found.people, found.text) == ([person(user) for user in people], rest)


@pytest.mark.parametrize("in_thread", [True, False])
def test_a_flood_pushes_out_only_its_own_kind(in_thread):
    reach = Reach()
    reach.admit(0, speaker=1, in_thread=False)
    gone = [
        old for n in range(1, 5000) for old in reach.admit(n, n + 1 if in_thread else 2, in_thread=in_thread)
    ]
    assert 0 not in gone
    assert len(gone) > 4900


@seeded
@given(st.randoms(use_true_random=False), st.integers(1, 600))
def test_reach_is_bounded_and_drops_each_message_once(random, speakers):
    reach, held = Reach(), set()
    for position in range(900):
        held.add(position)
        for old in reach.admit(position, random.randrange(speakers), in_thread=position % 7 == 0):
            held.remove(old)
        assert position in held
    assert len(held) <= 384
