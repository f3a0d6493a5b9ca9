import asyncio
import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from bot.housekeeping import erase_expired
from tests.helpers import CHANNEL, DISK, PIN, START, channels, on_both, posted, store, texts
from tests.running import caught_up, hours_ago, labelled_and_named, running

SECRET = "the password is zanzibar"


def on_disk():
    return b"".join(file.read_bytes() for file in Path().glob("store.db*"))


async def test_a_deletion_leaves_no_trace_in_sqlites_files(slack, transport, database, room, ada):
    async with running():
        event = slack.say(room, ada, f"{SECRET} " * 500)
        assert await slack.deliver(event)
        await caught_up(database)
        assert b"zanzibar" in on_disk()
        deletion = slack.delete(room, event["ts"])
        assert await slack.deliver(deletion)
        assert await slack.deliver(event, retry=1)
        assert b"zanzibar" not in on_disk()


@on_both
async def test_forget_me_holds_through_catching_up_and_import_and_is_undone_for_the_future(
    slack, transport, database, room, bo, unbraid
):
    zed, mention = slack.add_user("zebulon"), "Has <@{}> ever fixed the disk space of the docker build?"
    slack.say(room, zed, SECRET, at=hours_ago(9))
    slack.say(room, bo, mention := mention.format(zed), at=hours_ago(2))
    async with running():
        await caught_up(database)
        Path("before.jsonl").write_text(unbraid("export"))
        assert "zebulon" in str(await slack.command(room, bo))
        assert "erased your stored messages" in (await slack.command(room, zed, "forget-me"))["text"]
        assert await slack.deliver(slack.say(room, zed, "while opted out"))
        assert await slack.deliver({"type": "user_change", "user": {"id": zed, "name": "zebulon"}})
    unbraid("import", "before.jsonl")
    async with running():
        await caught_up(database)
        assert "Has someone ever" in str(await slack.command(room, bo))
        assert await texts(database) == [mention]
        assert not [word for word in (b"zanzibar", b"zebulon") if word in on_disk()]
        await slack.command(room, zed, "remember-me")
        assert await slack.deliver(slack.say(room, zed, "back again"))
    async with running():
        await caught_up(database)
    assert await texts(database) == [mention, "back again"]


@on_both
async def test_retention_is_off_unless_chosen(database):
    await store(
        database, posted(1), posted(2, text=DISK, minute=(datetime.now(UTC) - START) / timedelta(minutes=1))
    )
    for days, kept in [(None, [PIN, DISK]), (30, [DISK])]:
        await erase_expired(database, days)
        assert await texts(database) == kept


@on_both
@pytest.mark.parametrize(
    ("arguments", "kept"),
    [
        (["--person", "bo"], ["here", "there", "elsewhere"]),
        (["--person", "ada", "--workspace", "t2"], ["here", "also here", "there"]),
        (["--channel", "C2"], ["here", "also here", "elsewhere"]),
        (["--workspace", "T0FAKE"], ["elsewhere"]),
    ],
)
async def test_the_operator_can_forget(database, unbraid, arguments, kept):
    await store(database, posted(1, text="here"), posted(2, "bo", "also here"))
    await store(database, replace(posted(1, text="there"), channel=CHANNEL._replace(id="C2")))
    await store(database, replace(posted(1, text="elsewhere"), channel=CHANNEL._replace(workspace="T2")))
    assert "could be" in unbraid("forget", "--person", "ada", "--yes", succeeds=False)
    assert "nothing called" in unbraid("forget", "--channel", "C9", "--yes", succeeds=False)
    assert "Aborted" in unbraid("forget", *arguments, succeeds=False)
    await asyncio.to_thread(unbraid, "forget", *arguments, "--yes")
    assert await texts(database) == kept


async def test_a_forgotten_channel_is_not_fetched_again(slack, transport, database, room, ada, unbraid):
    slack.say(room, ada, SECRET, at=hours_ago(1))
    async with running():
        await caught_up(database)
    await asyncio.to_thread(unbraid, "forget", "--channel", "#help", "--yes")
    async with running():
        await caught_up(database)
    assert await texts(database) == []


@on_both
@pytest.mark.parametrize("order", [1, -1])
async def test_uninstalling_erases_the_data_after_the_grace_period(
    slack, transport, database, room, ada, monkeypatch, order
):
    async with running():
        assert await slack.deliver(slack.say(room, ada, PIN))
        await labelled_and_named(database)
        for event in [{"type": "app_uninstalled"}, {"type": "tokens_revoked", "tokens": {"bot": ["U0BOT"]}}][
            ::order
        ]:
            assert await slack.deliver(event)
        assert await slack.deliver(slack.say(room, ada, DISK))
    await erase_expired(database, None)
    assert await texts(database) == [PIN]
    monkeypatch.setattr("bot.housekeeping.GRACE", timedelta(0))
    await erase_expired(database, None)
    assert await channels(database) == []


async def test_direct_messages_are_not_stored(slack, transport, database, room, ada, unbraid):
    message = slack.say(slack.add_channel("never listed", member=False), ada, SECRET) | {
        "channel": "D1",
        "channel_type": "im",
    }
    reaction = {
        "type": "reaction_added",
        "user": ada,
        "reaction": "eyes",
        "item": {"type": "message", "channel": "D1", "ts": "1.5"},
    }
    async with running():
        assert await slack.deliver(message)
        assert await slack.deliver(reaction)
        assert "/invite" in json.dumps(await slack.command("D1", ada))
        await caught_up(database)
    assert [channel.key.id for channel in await channels(database)] == [room]
    assert b"zanzibar" not in on_disk()
