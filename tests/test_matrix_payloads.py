import json
import re
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.digest.content import Digest
from bot.errors import UnbraidError
from bot.matrix import render
from bot.matrix.addresses import is_listed, room_address
from tests.helpers import CHANNEL, START, conversations, entry, seeded


@pytest.mark.parametrize(
    "name",
    [
        "org/repo",
        " https://gitter.im/org/repo?utm_source=badge",
        "gitter.im/org/repo/",
        "#org_repo:gitter.im",
        "https://app.gitter.im/#/room/#org_repo:gitter.im",
        "https://matrix.to/#/%23org_repo%3Agitter.im?via=gitter.im",
    ],
)
def test_room_names(name):
    assert room_address(name) == "#org_repo:gitter.im"


def test_room_ids_and_mistakes():
    assert [room_address(name) for name in ("!abc", "!abc:gitter.im")] == ["!abc", "!abc:gitter.im"]
    with pytest.raises(UnbraidError, match="MATRIX_ROOMS"):
        room_address("general")


def test_the_allow_list_takes_people_and_whole_servers():
    users = ["@ada:a.example", "@bo:a.example", "@bo:b.example", "@bo:not-b.example"]
    assert [is_listed(user, ["@Ada:a.example", "b.example"]) for user in users] == [True, False, True, False]


@seeded
@given(st.lists(st.sampled_from(["<img>", "@room", "`", '"' * 200, "語" * 200, "</a>"])).map("".join))
def test_a_digest_keeps_text_as_text_and_fits(text):
    entries = [entry(n, "U1", "IG" if n % 2 else "OQ", f"What of {text}?", str(n // 2)) for n in range(60)]
    content = render.digest(
        Digest.of(CHANNEL, text, conversations(entries, U1=text), START), date.min, "!threads"
    )
    assert set(re.findall(r"<(\w+)", content["formatted_body"])) <= {
        "h3",
        "h4",
        "p",
        "ul",
        "li",
        "b",
        "a",
        "br",
        "code",
    }
    assert "@room" not in str(content)
    assert len(json.dumps(content, ensure_ascii=False).encode()) < 64_000
