"""The whole bot, as `unbraid run` starts it, against the fake Slack over both transports."""

import os
import time
from datetime import UTC, datetime, timedelta

import aiohttp
import pytest

from bot.errors import UnbraidError
from bot.service import serve
from bot.settings import load_settings
from tests.fake_slack import pings
from tests.helpers import PIN, stored, texts
from tests.running import get, labelled_and_named, only, over_both, running

QUESTION = f"<!here> {PIN}"


@over_both
async def test_replayed_chat_comes_out_as_threads_and_a_scheduled_digest(
    slack, transport, room, database, sample, monkeypatch
):
    users = {name: slack.add_user(name) for name in sorted({event.message.user for event in sample})}
    shift, stamps = time.time() - 60 - sample[-1].message.time.timestamp(), {None: None}
    async with running():
        for message in (event.message for event in sample):
            text = message.text.replace("&", "&amp;").replace("<", "&lt;").replace("@here", "<!here>")
            event = slack.say(
                room,
                users[message.user],
                text,
                at=message.time.timestamp() + shift,
                thread_ts=stamps[message.thread],
                subtype="channel_join" if message.system else None,
            )
            stamps[message.id] = event["ts"]
            assert await slack.deliver(event, timeout=60)
        await labelled_and_named(database)
        reply = await slack.command(room, users["oksana"])
    assert await texts(database) == [event.message.text for event in sample]
    link = (
        f"https://{slack.domain}.slack.com/archives/{room}/p{stamps[sample[-2].message.id].replace('.', '')}"
    )
    assert reply["response_type"] == "ephemeral"
    assert link in (latest := reply["blocks"][1]["text"]["text"])
    assert "column-level lineage" in latest
    assert "New question · amara · 2 messages" in latest

    monkeypatch.setenv("UNBRAID_DIGEST_ENABLED", "true")
    monkeypatch.setenv("UNBRAID_DIGEST_TIME", f"{datetime.now(UTC) + timedelta(seconds=5):%H:%M:%S}")
    async with running():
        post = await slack.next_post(timeout=120)
        assert await slack.deliver(slack.echo(post))
    assert post["blocks"][2]["text"]["text"] == "*Unanswered questions*"
    assert "SFTP" in post["blocks"][3]["text"]["text"]
    assert not pings(post) + pings(reply)
    assert len(await texts(database)) == len(sample)


@over_both
async def test_redelivery_edits_and_deletions(slack, transport, room, ada, database):
    async with running():
        kept, gone = (slack.wrap(slack.say(room, ada, text)) for text in ("first", "regretted"))
        edit = slack.edit(room, kept["event"]["ts"], "reworded")
        assert await slack.deliver(kept, retry=1)
        assert await texts(database) == ["first"]
        for event in (edit, kept, slack.delete(room, gone["event"]["ts"]), gone, edit):
            assert await slack.deliver(event, retry=2)
            assert await texts(database) == ["reworded"]


async def test_a_reply_also_sent_to_the_channel_is_stored_once_in_its_thread(
    slack, transport, room, ada, database
):
    root = slack.say(room, ada, "root")
    reply = slack.say(room, ada, "reply", thread_ts=root["ts"], subtype="thread_broadcast")
    echo = reply | {"subtype": "message_changed", "hidden": True, "message": reply, "previous_message": reply}
    async with running():
        for event in (root, reply, echo):
            assert await slack.deliver(event)
    assert [event.message.thread for event, _ in await stored(database)] == [None, root["ts"]]


@over_both
async def test_threads_shows_only_this_channel_and_says_how_to_invite(slack, transport, room, ada, database):
    elsewhere = slack.add_channel("elsewhere", member=False)
    async with running():
        assert await slack.deliver(slack.say(room, ada, QUESTION))
        await labelled_and_named(database)
        here, there = await slack.command(room, ada), await slack.command(elsewhere, ada)
    assert "pin a package" in str(here)
    assert not pings(here)
    assert there["response_type"] == "ephemeral"
    assert "/invite" in there["text"]
    assert "pin a package" not in str(there)


@only("http")
async def test_forged_and_stale_requests_are_refused(slack, transport, room, ada, database):
    event = slack.say(room, ada, "forged")
    async with running():
        assert not await slack.deliver(event, secret="wrong")
        assert not await slack.deliver(event, timestamp=time.time() - 600)
        url = f"http://127.0.0.1:{os.environ['UNBRAID_PORT']}/slack/events"
        async with aiohttp.request("POST", url, data=b"\xff{") as response:
            assert response.status == 400
    assert await texts(database) == []


async def test_socket_mode_reconnects_and_opens_no_http_route(slack, transport, room, ada, database):
    async with running():
        await slack.request_reconnect()
        await slack.connected()
        assert await slack.deliver(slack.say(room, ada, "after the reconnect"))
        slack.use_http(f"http://127.0.0.1:{os.environ['UNBRAID_PORT']}/slack/events")
        assert not await slack.deliver(slack.say(room, ada, "unsigned"), secret="")
    assert await texts(database) == ["after the reconnect"]


async def test_names_follow_renames(slack, transport, room, ada, database):
    async with running():
        await slack.deliver(slack.say(room, ada, QUESTION))
        await labelled_and_named(database)
        assert await slack.deliver(
            {"type": "user_change", "user": {"id": ada, "profile": {"real_name": "Ada L"}}}
        )
        assert await slack.deliver({"type": "channel_rename", "channel": {"id": room, "name": "support"}})
    ((event, _),) = await stored(database)
    assert (event.message.user_name, event.channel_name) == ("Ada L", "support")


@pytest.mark.parametrize("variable", ["SLACK_BOT_TOKEN", "SLACK_APP_TOKEN"])
async def test_a_refused_token_is_named(transport, monkeypatch, variable):
    monkeypatch.setenv(variable, "wrong")
    with pytest.raises(UnbraidError, match=f"{variable}: invalid_auth"):
        await serve(load_settings())


@only("http")
async def test_metrics_are_kept_from_whoever_reaches_the_public_routes(
    slack, transport, room, ada, database, monkeypatch
):
    async with running():
        await slack.deliver(slack.say(room, ada, QUESTION))
        await labelled_and_named(database)
        status, text = await get("/metrics")
        assert (status, "unbraid_backlog_messages 0.0" in text, room in text) == (200, True, False)
        for headers in ({"X-Forwarded-For": "192.0.2.1"}, {"Host": "bot.example"}):
            assert (await get("/metrics", headers))[0] == 404
    monkeypatch.setenv("UNBRAID_METRICS_TOKEN", "sesame")
    async with running():
        assert (await get("/metrics"))[0] == 404
        assert (await get("/metrics", {"Authorization": "Bearer sesame", "Host": "bot.example"}))[0] == 200
