import csv
import json
import re
from dataclasses import replace
from datetime import UTC, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from bot.conversations import quoting, titles
from bot.conversations.entries import Ruling
from bot.conversations.quoting import Names
from bot.conversations.verdict import Verdict
from bot.digest.content import Digest
from bot.digest.formats import render
from bot.events import ChannelKey, Reaction
from disentangle import Status
from tests.helpers import CHANNEL, PIN, START, conversations, entry, posted, seeded

QUESTION = ("ada", "OQ", PIN)
ANSWER = ("bo", "IG", "Write package==1.2 in your requirements")
NIGHT = START + timedelta(hours=12)


def conversation(*turns, **event):
    (found,) = conversations([entry(number, *turn, **event) for number, turn in enumerate(turns)])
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
        ([("ada", "IS", "and which version is that on?")], "none", None),
        ([QUESTION, ANSWER, ("ada", "FB", "no luck, it still fails")], "answered", "1"),
        ([QUESTION, ANSWER, ("cy", "FB", "thanks!")], "answered", "1"),
        ([QUESTION, ANSWER, ("ada", "FB", "thanks, that worked")], "solved", "1"),
        ([QUESTION, ("ada", "FB", "never mind, figured it out")], "solved", "1"),
        ([("ada", "IG", "Version 2 is out"), ("bo", "FB", "thanks")], "none", None),
    ],
)
def test_status(turns, status, answer):
    found = conversation(*turns)
    assert (found.status, found.answer and found.answer.message.id) == (status, answer)


@pytest.mark.parametrize(
    ("on", "reaction", "status", "answer"),
    [
        (2, Reaction("white_check_mark", "ada"), "solved", "2"),
        (0, Reaction("✔️", "ada"), "solved", "1"),
        (1, Reaction("white_check_mark", "cy"), "answered", "1"),
        (1, Reaction("eyes", "ada"), "answered", "1"),
    ],
)
def test_only_the_askers_check_mark_solves(on, reaction, status, answer):
    turns = [QUESTION, ANSWER, ("cy", "IG", "or a lock file")]
    (found,) = conversations(
        [entry(n, *turn, reactions=(reaction,) * (n == on)) for n, turn in enumerate(turns)]
    )
    assert (found.status, found.answer.message.id) == (status, answer)


def test_still_unanswered_holds_until_someone_says_more():
    def status(minute):
        ruling = Ruling(Status.OPEN, "ada", START + timedelta(minutes=minute))
        return conversations([entry(0, *QUESTION)._replace(ruling=ruling), entry(1, *ANSWER)])[0].status

    assert (status(2), status(0.5)) == ("open", "answered")


def test_a_discussion_is_summed_up_by_quoting_its_points():
    found = conversation(
        ("ada", "IG", "We are moving the nightly builds to the new cluster next week."),
        ("bo", "FB", "nice"),
        ("cy", "IG", "The new cluster has twice the memory, so the nightly builds should stop swapping."),
        ("bo", "OT", ":tada:"),
        ("di", "IG", "Release builds stay where they are until the signing keys have moved as well."),
    )
    assert (found.status, [quote.message.id for quote in found.quotes]) == ("none", ["2", "4"])
    assert all(quote.text == quote.message.text and "/archives/C1/p" in quote.link for quote in found.quotes)


def test_doubt_is_shown_as_probably():
    found = conversation(QUESTION)
    doubtful = replace(found, verdict=found.verdict._replace(confidence=0.55))
    digest = Digest.of(CHANNEL, "help", [found, doubtful], NIGHT)
    assert [digest.facts(each)[0] for each in (found, doubtful)] == ["ada", "Probably unanswered"]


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
        ("Hi all! <@U1> how do I pin it?", "How do I pin it?"),
        ("<@U1> <@U2> quick question: is npm down? cc <@U1>", "Is npm down?"),
        ("bo: history is slow, as <@U1> said :sob:", "History is slow, as Ada Byron said"),
        ("error: x.map is not a function", "error: x.map is not a function"),
        ("morning all ☕", "Morning all ☕"),
        ("see <https://www.example.com/a/b?c=d>", "See [example.com]"),
        ("https://example.com/a/b", "A link to example.com"),
        ("why does this fail?\n```\nline one\nline two\n```", "Why does this fail?"),
        (
            "Some background first. " * 9 + "Can a lock file pin packages by hash as well?",
            "Can a lock file pin packages by hash as well?",
        ),
        ("> what you said\nI disagree", "I disagree"),
        ("red \x1b[31malert\u202e", "Red [31malert"),
        ("", "(no text)"),
    ],
)
def test_titles(text, title):
    assert titles.title(posted(1, text=text), Names({"U1": "Ada Byron"}), {"bo"}) == title


def test_entities_are_decoded_once():
    from_slack = posted(1, text="a -&gt; b")
    assert quoting.plain(from_slack, Names({})) == "a -&gt; b"
    assert quoting.plain(replace(from_slack, channel=ChannelKey("file", "", "c")), Names({})) == "a -> b"


@pytest.fixture
def digest():
    entries = [entry(0, "di", "OT", "hello", "hello")]
    for number in range(1, 40, 4):
        entries += [
            entry(number, *QUESTION, f"answered{number}"),
            entry(number + 1, *ANSWER, f"answered{number}"),
        ]
        entries += [entry(number + 2, *QUESTION, f"open{number}")]
    return Digest.of(CHANNEL, "help", conversations(entries), NIGHT)


def test_unanswered_questions_come_first_and_what_is_cut_is_counted(digest):
    assert [heading for heading, _ in digest.sections] == ["Unanswered questions", "Answered"]
    cut = digest.cut_to(8)
    assert [each.status for each in cut.shown] == ["open"] * 6 + ["answered"] * 2
    assert [each.key for each in cut.shown[:6]] == [f"open{number}" for number in range(17, 40, 4)]
    assert cut.notes[0].startswith("Left out: 12 more conversations (4 unanswered) and 1 short remark")


def test_a_question_asked_minutes_ago_is_new_and_not_neglected():
    digest = Digest.of(CHANNEL, "help", [conversation(QUESTION)], START + timedelta(minutes=5))
    assert (digest.sections[0][0], digest.summary) == (
        "Just asked",
        "1 conversation: 0 unanswered, 1 just asked.",
    )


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
    found = replace(found, verdict=Verdict(Status.ANSWERED, *found.entries, 1))
    digest = Digest.of(CHANNEL, text, [found], NIGHT)
    page = MarkdownIt("commonmark").enable("strikethrough").render(render([digest], "markdown", UTC))
    assert " ".join(re.findall(r"<(\w+)", page)) == "h1 p h2 ul li strong a br blockquote p strong a"
    assert "@all" not in page
    assert "\x1b" not in render([digest], "text", UTC)


@seeded
@given(st.lists(st.sampled_from([*'=+-@;,"\t\r\n ', "SUM(A1)"]), min_size=1).map("".join))
def test_text_stays_text_in_a_spreadsheet(text):
    table = render([Digest.of(CHANNEL, text, [conversation((text, "OQ", text))], NIGHT)], "csv", UTC)
    header, row = csv.reader(table.splitlines())
    assert len(header) == len(row)
    for delimiter in ",;":
        cells = [cell for line in csv.reader(table.splitlines(), delimiter=delimiter) for cell in line]
        assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))]
