"""What happens in Slack while the bot is not listening, and to its channels."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from bot.store.workspaces import note_workspace
from tests.helpers import DISK, PIN, channels, eventually, groups, on_both, stored, stored_labels, texts
from tests.running import caught_up, comes_to_hold, hours_ago, running


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr("bot.slack.upkeep.RETRY_SECONDS", 0.05)


async def test_an_invitation_brings_history_and_one_welcome(
    slack, transport, database, ada, bo, model, sample
):
    room = slack.add_channel("help", member=False)
    slack.say(room, ada, "too old", at=hours_ago(15 * 24))
    loose = [event.message for event in sample[:40] if not event.message.thread]
    users = {message.user: slack.add_user(message.user) for message in loose}
    for message in loose:
        slack.say(
            room, users[message.user], message.text, at=hours_ago(9) + (message.time - loose[0].time).seconds
        )
    async with running():
        invitation = slack.join(room, slack.bot_user_id)
        for _ in range(2):
            assert await slack.deliver(invitation)
            await caught_up(database)
        assert "forget-me" in (await slack.next_post(60))["text"]
        assert (await slack.command(room, bo))["blocks"]
    assert await texts(database) == [message.text for message in loose]
    assert len(slack.posts) == 1


async def test_an_invitation_that_came_before_the_start_is_answered_too(slack, transport, database, room):
    slack.say(room, slack.bot_user_id, "has joined the channel", subtype="channel_join")
    async with running():
        assert "forget-me" in (await slack.next_post(60))["text"]


@on_both
@pytest.mark.parametrize("outage", ["restart", "reconnect"])
async def test_messages_replies_edits_and_deletions_are_found(slack, transport, database, room, ada, outage):
    def say(text, hours, **fields):
        return slack.say(room, ada, text, at=hours_ago(hours), **fields)["ts"]

    week_old, edited, deleted, parent, doomed = (say(f"first {n}", 24 * 8 - n) for n in range(5))
    replies = [say(f"reply {n}", 50 - n, thread_ts=parent) for n in range(8)]
    doomed_reply = say("doomed reply", 30, thread_ts=doomed)
    expected = ["first 0", "reworded", "late reply", "reworded reply", *(f"reply {n}" for n in range(1, 7))]

    def meanwhile():
        say("late reply", 0, thread_ts=week_old)
        slack.edit(room, edited, "reworded")
        slack.edit(room, replies[0], "reworded reply")
        for ts in (deleted, replies[7], parent, doomed, doomed_reply):
            slack.delete(room, ts)
        for number in range(12):
            expected.append(f"missed {number}")
            say(expected[-1], 0)
        slack.throttle("conversations.history")
        slack.fail("conversations.replies", "fatal_error")

    async with running():
        await caught_up(database)
        assert len(await texts(database)) == 14
        if outage == "reconnect":
            meanwhile()
            await slack.request_reconnect()
            await comes_to_hold(database, expected)
    if outage == "restart":
        meanwhile()
        async with running():
            await comes_to_hold(database, expected)


async def test_a_check_mark_that_was_taken_back_meanwhile_is_gone(slack, transport, database, room, ada):
    question = slack.say(room, ada, PIN, at=hours_ago(2))["ts"]
    for present in (True, False, True):
        slack.react(room, question, ada, "white_check_mark", present=present)
        async with running():
            await caught_up(database)
        assert len((await stored(database))[0][0].reactions) == present


async def test_each_call_makes_progress_that_a_restart_keeps(slack, transport, database, room, ada):
    for number in range(3 * slack.page_size):
        slack.say(room, ada, f"message {number}", at=hours_ago(99 - number))
    for pages in (1, 2, 3):
        slack.recover()
        # After a restart, the first two calls go to the outage.
        for _ in range(1 if pages == 1 else 3):
            slack.stall("conversations.history", 0)
        slack.throttle("conversations.history", retry_after=600)

        async def read():
            return len(await texts(database)) == pages * slack.page_size  # noqa: B023

        async with running():
            await eventually(read)


async def test_history_read_backwards_is_labelled_as_if_it_had_come_in_order(
    slack, transport, database, room, model, sample, new_labeller
):
    slack.page_size, loose = (
        50,
        [event.message for event in sample if not (event.message.thread or event.message.system)],
    )
    users = {message.user: slack.add_user(message.user) for message in loose}
    for message in loose:
        slack.say(
            room, users[message.user], message.text, at=hours_ago(20) + (message.time - loose[0].time).seconds
        )
    for seconds in (0, 1.5, 1.5):
        slack.stall("conversations.history", seconds)
    async with running():
        await caught_up(database)
    await new_labeller().catch_up((await channels(database))[0])
    in_order = groups(model.label(event.message for event, _ in await stored(database)))
    assert len([group for group in groups(await stored_labels(database)) if group in in_order]) >= 0.8 * len(
        in_order
    )


@pytest.mark.parametrize("cause", ["refused", "too long"])
async def test_a_gap_that_cannot_be_filled_is_said_in_the_digest(
    slack, transport, database, room, ada, unbraid, cause
):
    slack.say(room, ada, PIN, at=hours_ago(2))
    async with running():
        await caught_up(database)
    if cause == "refused":
        slack.fail("conversations.history", "missing_scope", times=3)
    else:
        await database.write(
            note_workspace, "slack", slack.team_id, heard_at=datetime.now(UTC) - timedelta(days=20)
        )
    async with running():
        await caught_up(database)
    await asyncio.to_thread(unbraid, "digest", "--post")
    assert "may be missing" in str(slack.posts[0])


async def test_more_than_a_hundred_channels_are_all_found(slack, transport, database):
    slack.page_size, rooms = 50, {slack.add_channel(f"team-{number}") for number in range(130)}

    async def found():
        return {channel.key.id for channel in await channels(database)} == rooms

    async with running():
        assert await eventually(found)


@on_both
async def test_a_channel_is_followed_through_its_changes(slack, transport, database, room, ada):
    first = slack.say(room, ada, PIN, at=hours_ago(5))

    async def after(event):
        assert await slack.deliver(event)
        await caught_up(database)
        (channel,) = await channels(database)
        return channel.key.id, channel.standing, channel.audience

    async with running():
        await caught_up(database)
        state = slack.channels["C0NEW"] = slack.channels.pop(room)
        state.id = "C0NEW"
        assert await slack.deliver(slack.say("C0NEW", ada, DISK))
        moved = {"type": "channel_id_changed", "old_channel_id": room, "new_channel_id": "C0NEW"}
        assert await after(moved) == await after(moved) == ("C0NEW", "joined", "public")
        assert await slack.deliver(first, retry=1)
        assert await after(moved) == ("C0NEW", "joined", "public")
        assert await texts(database) == [PIN, DISK]
        state.private = True
        assert (
            await after(slack.say("C0NEW", ada, "made it private", subtype="channel_convert_to_private"))
        )[2] == "private"
        for kind, standing in [("archive", "archived"), ("unarchive", "joined"), ("left", "left")]:
            state.archived, state.member = kind == "archive", kind != "left"
            assert (await after({"type": f"group_{kind}", "channel": "C0NEW"}))[1] == standing
        assert PIN not in str(await slack.command("C0NEW", ada))
        assert await slack.deliver({"type": "group_deleted", "channel": "C0NEW"})
        assert await slack.deliver(first, retry=2)
        assert await texts(database) == []


async def test_only_the_channels_that_the_operator_lists_are_read(
    slack, transport, database, room, ada, monkeypatch
):
    other = slack.add_channel("random")
    slack.say(other, ada, "history")
    monkeypatch.setenv("SLACK_CHANNELS", "#Help, announcements")
    async with running():
        for event in (
            slack.join(other, slack.bot_user_id),
            slack.say(other, ada, DISK),
            slack.say(room, ada, PIN),
        ):
            assert await slack.deliver(event)
        await caught_up(database)
    assert await texts(database) == [PIN]
    assert ([channel.name for channel in await channels(database)], slack.posts) == (["help"], [])
