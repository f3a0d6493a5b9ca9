"""`/threads`, its buttons, the shortcut and the App Home, from payload to reply."""

import json
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.commands.requests import Browse, Correct, Fix, Help, Request, Reschedule, parse
from bot.slack import interactions
from tests.fake_slack import pings
from tests.helpers import DISK, PIN, on_both, seeded, stored
from tests.running import caught_up, hours_ago, labelled_and_named, over_both, running

FIX = "Write package==1.2 in your requirements file"
OLD = "Is there a conference this year, and where is it held?"
SECRET = "How do we tell the board about the merger?"


@pytest.fixture
def chat(slack, room, ada, bo):
    """An answered thread and two unanswered questions in #help, and one that only bo may see."""
    slack.say(room, ada, OLD, at=hours_ago(60))
    pin = slack.say(room, ada, PIN, at=hours_ago(20))["ts"]
    fix = slack.say(room, bo, FIX, at=hours_ago(19.9), thread_ts=pin)["ts"]
    disk = slack.say(room, bo, DISK, at=hours_ago(3))["ts"]
    board = slack.add_channel("board", private=True, people={bo})
    return {
        "pin": pin,
        "fix": fix,
        "disk": disk,
        "board": board,
        "secret": slack.say(board, bo, SECRET, at=hours_ago(2))["ts"],
    }


@pytest.fixture
async def bot(transport, database, chat):
    async with running():
        await caught_up(database)
        yield


def shown(reply):
    assert not pings(reply)
    return {text for text in (OLD, PIN, DISK, SECRET) if text in json.dumps(reply)}


def control(payload, label):
    """The value of the first button or option whose label starts so."""
    if isinstance(payload, dict) and "value" in payload and payload["text"]["text"].startswith(label):
        return payload["value"]
    children = payload.values() if isinstance(payload, dict) else payload if isinstance(payload, list) else ()
    return next(filter(None, (control(child, label) for child in children)), None)


@on_both
async def test_lists(slack, bot, room, ada, bo, chat):
    for user, typed, expected in [
        (ada, "", {PIN, DISK}),
        (ada, "3D", {OLD, PIN, DISK}),
        (ada, "open", {OLD, DISK}),
        (ada, "open 1d", {DISK}),
        (ada, "mine", {OLD, PIN}),
        (bo, "mine open", {DISK, SECRET}),
        (bo, "all", {PIN, DISK, SECRET}),
        (bo, "#Board", {SECRET}),
        (bo, f"<#{chat['board']}|>", {SECRET}),
        (ada, "search REQUIREMENTS file", {PIN}),
        (ada, "search container image fills up my storage", {DISK}),
    ]:
        reply = await slack.command(room, user, typed)
        assert (reply["response_type"], shown(reply)) == ("ephemeral", expected), typed
    assert shown(await slack.command("D1", bo, "all")) == {PIN, DISK, SECRET}
    stats = (await slack.command(room, ada, "stats"))["text"]
    assert "3 questions: 0 solved, 1 answered, 2 unanswered" in stats
    assert "first answer: 6 min" in stats
    assert "/threads search" in (await slack.command(room, ada, "opne"))["text"]


@on_both
async def test_no_surface_shows_a_channel_that_the_person_is_not_in(slack, bot, room, ada, bo, chat):
    board, secret = chat["board"], chat["secret"]
    buttons = [
        json.dumps([verb, board, subject, "", 0])
        for verb, subject in [("show", secret), ("solved", secret), ("browse", "")]
    ]

    async def seen_by(user):
        replies = [
            await slack.command(room, user, typed)
            for typed in ("all", "#board", "mine", "search merger board")
        ]
        replies += [
            await slack.command(board, user),
            await slack.shortcut(user, board, secret),
            await slack.home(user),
        ]
        return [
            SECRET in shown(reply)
            for reply in replies + [await slack.click(user, value) for value in buttons[::2]]
        ]

    assert all(await seen_by(bo))
    assert not any(await seen_by(ada))
    assert not shown(await slack.click(ada, buttons[1]))
    assert await slack.command(room, ada, "#board") == await slack.command(room, ada, "#no-such-channel")
    late_join = slack.join(board, bo)
    for event in (slack.join(board, bo, present=False), late_join):
        assert await slack.deliver(event)
        assert not shown(await slack.command(board, bo))
    assert not any(await seen_by(bo))


async def test_nothing_is_shown_while_membership_is_unknown(
    slack, bot, database, room, bo, chat, monkeypatch
):
    monkeypatch.setattr("bot.slack.upkeep.RETRY_SECONDS", 0.1)
    slack.join(chat["board"], bo, present=False)
    slack.fail("conversations.members", "fatal_error", times=10_000)
    slack.calls.clear()
    await slack.request_reconnect()
    await slack.called("conversations.members")
    assert not shown(await slack.command(room, bo, "all"))
    slack.recover()
    await caught_up(database)
    assert shown(await slack.command(room, bo, "all")) == {PIN, DISK}


@over_both
async def test_paging_and_a_slow_answer(slack, transport, database, room, ada, monkeypatch):
    for number in range(9):
        root = slack.say(
            room, ada, f"Why does build number {number} fail on my machine?", at=hours_ago(20 - number)
        )
        slack.say(room, ada, "Any ideas?", thread_ts=root["ts"], at=hours_ago(19.9 - number))
    monkeypatch.setattr(interactions, "PATIENCE_SECONDS", 0)
    async with running():
        await caught_up(database)
        first = await slack.command(room, ada)
        second = await slack.click(ada, control(first, "Next"))
        assert (second["replace_original"], control(second, "Next")) == (True, None)
        assert ["number 8" in str(first), "number 0" in str(first), "number 0" in str(second)] == [
            True,
            False,
            True,
        ]
        assert "Any ideas?" in str(await slack.click(ada, control(second, "Show")))


@on_both
async def test_corrections_are_recorded_and_survive_relabelling_and_a_restart(
    slack, transport, database, room, ada, bo, chat
):
    stranger, admin = slack.add_user("cy"), slack.add_user("di", is_admin=True)

    async def correct(user, message, label):
        view = await slack.shortcut(user, room, chat[message])
        return await slack.click(user, control(view, label), view)

    async def keys():
        homes = {event.message.id: label.conversation for event, label in await stored(database)}
        return [homes[chat[name]] for name in ("pin", "fix", "disk")]

    async with running():
        await caught_up(database)
        solve = control(await slack.shortcut(bo, room, chat["disk"]), "Mark solved")
        assert control(await slack.shortcut(stranger, room, chat["disk"]), "Mark solved") is None
        assert "Only those who took part" in str(await slack.click(stranger, solve))
        assert "Corrected by bo" in str(await correct(bo, "disk", "Mark solved"))
        assert "Unanswered ·" in str(await correct(bo, "disk", "Still unanswered"))
        assert "Remark ·" in str(await correct(admin, "disk", "Not a question"))
        assert shown(await slack.command(room, ada, "open")) == {OLD}
        await correct(ada, "pin", "Split")
        assert len(set(await keys())) == 3
        await correct(bo, "fix", "Move to: Why does my docker")
        pin, fix, disk = await keys()
        assert pin != fix == disk
        await correct(ada, "pin", "Why does my docker")
    async with running():
        for name in ("pin", "disk"):
            assert await slack.deliver(slack.edit(room, chat[name], f"Reworded: is the {name} broken?"))
        assert await slack.deliver(slack.say(room, ada, "Thanks, all.", thread_ts=chat["pin"]))
        await labelled_and_named(database)
        assert len(set(await keys())) == 1
        view = str(await slack.shortcut(ada, room, chat["fix"]))
        assert "4 messages" in view
        assert "Discussion ·" in view


async def test_the_askers_check_mark_solves_and_can_be_taken_back(slack, bot, room, ada, bo, chat):
    for present, listed in [(True, {OLD}), (False, {OLD, DISK})]:
        assert await slack.deliver(slack.react(room, chat["disk"], bo, "white_check_mark", present=present))
        assert shown(await slack.command(room, ada, "open")) == listed


async def test_the_home_has_the_persons_questions_and_channels(slack, bot, ada):
    view = await slack.home(ada)
    assert shown(view) == {OLD}
    assert ["#help" in str(view), "#board" in str(view)] == [True, False]


async def test_only_admins_and_the_creator_change_the_schedule(
    slack, transport, database, ada, bo, monkeypatch
):
    monkeypatch.setenv("SLACK_COMMAND", "untangle")
    room = slack.add_channel("help", creator=ada)
    admin, foreign = (
        slack.add_user("cy", is_owner=True),
        slack.add_user("di", is_admin=True, team_id="T0OTHER"),
    )
    async with running():
        for user, typed, answer in [
            (bo, "digest off", "Only admins"),
            (foreign, "digest off", "Only admins"),
            (bo, "digest", "21:00 UTC, every day"),
            (ada, "digest 9:00 europe/berlin mon-wed", "09:00 Europe/Berlin, Mon, Tue, Wed"),
            (ada, "digest 09:00 Europe/Berlim", "not a time zone"),
            (admin, "digest off", "digest: off"),
            (admin, "digest on", "09:00 Europe/Berlin"),
            (bo, "help", "`/untangle open`"),
        ]:
            assert answer in (await slack.command(room, user, typed, "/untangle"))["text"], typed


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        (" 2 Weeks  OPEN ", Browse(" 2 Weeks  OPEN ", span=timedelta(weeks=2), only_open=True)),
        ("mine page 3", Browse("mine ", page=2, mine=True)),
        ("digest weekends", Reschedule(on=True, days="56")),
        ("digest fri-mon", Reschedule(on=True, days="0456")),
        ("move abc123", Correct(Fix.MOVE, "$replied", "abc123")),
        ("merge abc123 def456", Correct(Fix.MERGE, "abc123", "def456")),
        ("forget-me not", Help("I did not understand that.")),
    ],
)
def test_parsing(typed, expected):
    assert parse(typed, "$replied") == expected


@seeded
@given(
    st.lists(
        st.sampled_from(["digest", "search", "page", "9", "99999w", "25:00", "#", "-", "²", "merge", "../x"])
    )
)
def test_anything_typed_is_a_request(words):
    assert isinstance(parse(" ".join(words)), Request)
