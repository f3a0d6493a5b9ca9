import json
import re
from dataclasses import replace
from datetime import UTC

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from bot.conversations import quoting
from bot.conversations.conversation import conversations_of
from bot.digest.content import Digest
from bot.digest.formats import render
from bot.events import ChannelKey
from tests.helpers import CHANNEL, entry, posted, seeded

QUESTION = ("ada", "OQ", "How do I pin a package to one version?")
ANSWER = ("bo", "IG", "Write package==1.2 in your requirements")


def conversation(*turns, **event):
    (found,) = conversations_of([entry(number, *turn, **event) for number, turn in enumerate(turns)], {})
    return found


@pytest.mark.parametrize(
    ("turns", "status", "answer"),
    [
        ([QUESTION], "open", None),
        (
            [QUESTION, ("ada", "FQ", "anyone?"), ("ada", "IG", "it is on Python 3.11 by the way")],
            "open",
            None,
        ),
        (
            [QUESTION, ("bo", "IS", "which installer?"), ("cy", "IG", "+1, same problem over here")],
            "open",
            None,
        ),
        ([QUESTION, ANSWER], "answered", "1"),
        ([("ada", "IG", "It keeps upgrading"), ("ada", "IS", "any idea?"), ANSWER], "answered", "2"),
        ([("ada", "IS", "and which version is that on?")], "none", None),
        ([QUESTION, ANSWER, ("ada", "FB", "thanks, but it still fails")], "answered", "1"),
        ([QUESTION, ANSWER, ("cy", "FB", "thanks!")], "answered", "1"),
        ([QUESTION, ANSWER, ("ada", "FB", "thanks, that worked")], "solved", "1"),
        ([QUESTION, ("ada", "FB", "never mind, figured it out")], "solved", "1"),
        ([("ada", "IG", "Version 2 is out"), ("bo", "FB", "thanks")], "none", None),
    ],
)
def test_status(turns, status, answer):
    found = conversation(*turns)
    assert (found.status, found.answer and found.answer.message.id) == (status, answer)


def test_greetings_and_alerts_are_minor_but_a_bridged_question_is_not():
    assert conversation(("ada", "OT", "good morning everyone")).minor
    assert conversation(("ci", "OQ", "Build 412 failed on main with exit code 1"), from_bot=True).minor
    assert not conversation(QUESTION, from_bot=True).minor
    assert (
        conversation(("ada", "OQ", "my build fails on main with exit code 1"), from_bot=True).status == "open"
    )


@pytest.mark.parametrize(
    ("text", "title"),
    [
        ("Hi all! <@U1> how do I pin it?", "how do I pin it?"),
        ("History is slow, <@U1>?", "History is slow, @Ada?"),
        ("morning all ☕", "morning all ☕"),
        ("see <https://www.example.com/a/b?c=d>", "see [example.com]"),
        ("why\n```\nline one\nline two\n```\nthis?", "why [code] this?"),
        ("> what you said\nI disagree", "I disagree"),
        ("red \x1b[31malert\u202e", "red [31malert"),
        ("", "(no text)"),
    ],
)
def test_titles(text, title):
    assert quoting.title(posted(1, text=text), {"U1": "Ada"}) == title


def test_entities_are_decoded_once():
    from_slack = posted(1, text="a -&gt; b")
    assert quoting.quote(from_slack, {}) == "a -&gt; b"
    assert quoting.quote(replace(from_slack, channel=ChannelKey("file", "", "c")), {}) == "a -> b"


@pytest.fixture
def digest():
    entries = [entry(0, "di", "OT", "hello", "hello")]
    for number in range(1, 40, 4):
        entries += [
            entry(number, *QUESTION, f"answered{number}"),
            entry(number + 1, *ANSWER, f"answered{number}"),
        ]
        entries += [entry(number + 2, *QUESTION, f"open{number}")]
    return Digest.of(CHANNEL, "help", conversations_of(entries, {}))


def test_unanswered_questions_come_first_and_what_is_cut_is_counted(digest):
    assert [heading for heading, _ in digest.sections] == ["Unanswered questions", "Answered"]
    cut = digest.cut_to(8)
    assert [each.status for each in cut.shown] == ["open"] * 6 + ["answered"] * 2
    assert cut.shown[0].key == "open1"
    assert cut.left_out.startswith("Left out: 12 more conversations (4 unanswered) and 1 short remark")


def test_json_holds_every_conversation(digest):
    listed = json.loads(render([digest], "json", UTC))["conversations"]
    assert (len(listed), listed[0]["status"], listed[-1]["id"]) == (21, "open", "hello")
    assert {"channel", "id", "title", "messages", "status", "question", "answer"} <= set(listed[0])


markup = st.lists(st.sampled_from([*"*_`[]()<>!#|\\~&-1. \n\x1b", "<b>", "@all", "&lt;", "word"])).map(
    "".join
)


@seeded
@given(markup, markup)
def test_text_stays_text_in_markdown_and_terminals(text, user):
    found = conversation(
        (user, "OQ", f"What is wrong with {text}?"), (f"b{user}", "IG", f"It is plainly {text}")
    )
    digest = Digest.of(CHANNEL, text, [found])
    page = MarkdownIt("commonmark").enable("strikethrough").render(render([digest], "markdown", UTC))
    assert re.findall(r"<(\w+)", page) == [
        "h1",
        "p",
        "h2",
        "ul",
        "li",
        "strong",
        "br",
        "blockquote",
        "p",
        "strong",
    ]
    assert "@all" not in page
    assert "\x1b" not in render([digest], "text", UTC)
