"""The whole bot against a real Synapse."""

import asyncio
import json
from urllib.parse import quote
from uuid import uuid4

import aiohttp
import pytest

from bot.errors import UnbraidError
from bot.matrix.translate import OURS
from bot.service import serve
from bot.settings import load_settings
from tests.helpers import DISK, PIN, channels, eventually, on_both, stored, texts
from tests.running import comes_to_hold, labelled_and_named, process, running
from tests.servers import Synapse

pytestmark = pytest.mark.matrix


@pytest.fixture(scope="module")
def synapse():
    with Synapse() as server:
        yield server


class Account:
    def __init__(self, synapse):
        self._url, self.token, self.password = f"{synapse.url}/_matrix/client/v3", "", uuid4().hex

    async def register(self, name):
        form = {
            "username": f"{name}{uuid4().hex[:6]}",
            "password": self.password,
            "auth": {"type": "m.login.dummy"},
        }
        made = await self.call("POST", "register", form)
        self.id, self.token = made["user_id"], made["access_token"]
        await self.call("PUT", f"profile/{self.id}/displayname", {"displayname": name})
        return self

    async def call(self, method, path, body=None):
        headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        async with aiohttp.request(method, f"{self._url}/{path}", json=body, headers=headers) as response:
            assert response.ok, await response.text()
            return await response.json()

    async def create(self, preset="public_chat", **options):
        return (await self.call("POST", "createRoom", {"preset": preset, **options}))["room_id"]

    async def send(self, room, content, kind="m.room.message"):
        return (await self.call("PUT", f"rooms/{room}/send/{kind}/{uuid4().hex}", content))["event_id"]

    def say(self, room, text, reply_to=None, thread=None):
        relation = {"m.in_reply_to": {"event_id": reply_to or thread}} if reply_to or thread else {}
        relation |= {"rel_type": "m.thread", "event_id": thread, "is_falling_back": True} if thread else {}
        return self.send(
            room, {"msgtype": "m.text", "body": text} | ({"m.relates_to": relation} if relation else {})
        )

    def edit(self, room, event, text):
        new, relation = {"msgtype": "m.text", "body": text}, {"rel_type": "m.replace", "event_id": event}
        return self.send(room, new | {"m.new_content": new, "m.relates_to": relation})

    def redact(self, room, event):
        return self.call("PUT", f"rooms/{room}/redact/{quote(event)}/{uuid4().hex}", {})

    async def notices(self, room):
        events = (await self.call("GET", f"rooms/{room}/messages?dir=b&limit=500"))["chunk"]
        return [event["content"] for event in reversed(events) if OURS in event["content"]]

    async def ask(self, room, typed="", reply_to=None):
        asked = await self.say(room, f"!threads {typed}", reply_to)

        async def answer():
            return next(
                (
                    each["body"]
                    for each in await self.notices(room)
                    if asked in json.dumps(each.get("m.relates_to"))
                ),
                None,
            )

        return await eventually(answer)


@pytest.fixture
async def ada(synapse):
    return await Account(synapse).register("Ada")


@pytest.fixture
async def bot(synapse, monkeypatch, loaded):
    account = await Account(synapse).register("unbraid")
    monkeypatch.setenv("MATRIX_HOMESERVER", synapse.url)
    monkeypatch.setenv("MATRIX_ACCESS_TOKEN", account.token)
    monkeypatch.setenv("UNBRAID_DIGEST_ENABLED", "false")
    return account


@pytest.fixture
async def lobby(ada, bot, monkeypatch):
    alias = uuid4().hex
    monkeypatch.setenv("MATRIX_ROOMS", f"https://matrix.to/#/#{alias}:localhost")
    return await ada.create(room_alias_name=alias, name="Lobby")


@pytest.fixture
async def bo(synapse, lobby):
    account = await Account(synapse).register("Bo")
    await account.call("POST", f"join/{lobby}", {})
    return account


@on_both
async def test_history_links_edits_and_redactions(ada, bo, lobby, database):
    question = await ada.say(lobby, "typo")
    await ada.edit(lobby, question, PIN)
    await bo.edit(lobby, question, "forged")
    async with running():
        assert await texts(database) == [PIN]
        reply, threaded = (
            await bo.say(lobby, "reply", reply_to=question),
            await bo.say(lobby, "threaded", thread=question),
        )
        await bo.send(lobby, {"msgtype": "m.text", "body": "nul \0", "m.relates_to": "nonsense"})
        await bo.edit(lobby, reply, "better")
        regretted = await bo.edit(lobby, reply, "worse")
        await ada.edit(lobby, reply, "forged")
        await comes_to_hold(database, [PIN, "worse", "threaded", "nul \ufffd"])
        await labelled_and_named(database)
        found = [
            (e.message.user_name, e.message.reply_to, e.message.thread) for e, _ in await stored(database)
        ]
        assert found[:3] == [("Ada", None, None), ("Bo", question, None), ("Bo", None, question)]
        await bo.redact(lobby, regretted)
        await ada.redact(lobby, question)
        await ada.redact(lobby, threaded)
        await bo.edit(lobby, threaded, "revived")
        await comes_to_hold(database, ["better", "nul \ufffd"])


async def test_nothing_is_lost_through_a_killed_bot_a_long_gap_and_a_restarted_server(
    synapse, ada, lobby, database
):
    said = []

    async def talk(count):
        for _ in range(count):
            said.append(f"message {len(said)}")
            await ada.say(lobby, said[-1])

    async with process("--role=ingest") as child:
        await talk(5)
        child.kill()
    await talk(115)
    async with process("--role=ingest"):
        await talk(5)
        synapse.stop()
        await asyncio.to_thread(synapse.start)
        await talk(5)
        await comes_to_hold(database, said)
    assert len(await ada.notices(lobby)) == 1


async def test_commands_show_only_their_own_room_and_take_corrections(ada, bo, lobby, database, monkeypatch):
    other = await ada.create(name="Other")
    monkeypatch.setenv("MATRIX_ROOMS", f"{lobby},{other}")
    await ada.say(other, DISK)
    question = await bo.say(lobby, PIN)
    answer = await ada.say(lobby, "Write package==1.2 in your requirements file", thread=question)
    async with running():
        await labelled_and_named(database)
        for typed in (
            "",
            "all",
            "mine",
            "search docker package",
            "#Other",
            f"show {(await stored(database))[0][0].message.id}",
        ):
            assert "disk space" not in await ada.ask(lobby, typed)
        listing = await bo.ask(lobby)
        key = listing.partition(" · ID ")[2][:6]
        assert "(best answer): Write package" in await bo.ask(lobby, f"show {key}")
        tick = {"m.relates_to": {"rel_type": "m.annotation", "event_id": answer, "key": "✅"}}
        reaction = await bo.send(lobby, tick, "m.reaction")
        assert "Solved ·" in await bo.ask(lobby)
        await bo.redact(lobby, reaction)
        assert "Solved ·" not in await bo.ask(lobby)
        assert "Solved ·" in await bo.ask(lobby, f"solved {key}")
        assert "Split this off" in await ada.ask(lobby, "split", reply_to=answer)
        assert "2 messages" in await ada.ask(lobby, f"merge {key}", reply_to=answer)
        assert "Only admins" in await bo.ask(lobby, "digest off")
        assert "09:00 UTC" in await ada.ask(lobby, "digest 9am")
        assert "erased your" in await ada.ask(lobby, "forget-me")
        await ada.say(lobby, "not to be stored")
        assert "!threads open" in await bo.ask(lobby, "opne")
    assert await texts(database) == [PIN]


async def test_a_digest_is_a_silent_notice_posted_once_and_mended(ada, bo, lobby, database, unbraid):
    question = await ada.say(lobby, f"@room {bo.id} <b>{PIN}</b>")
    for number in range(12):
        root = await bo.say(lobby, f"Why does test {number} fail with " + "'\"&語" * 900 + "?")
        await ada.say(lobby, "You need to escape it, like " + "'\"&語" * 900, thread=root)

    async def digests():
        return [each for each in await ada.notices(lobby) if "day" in each[OURS]]

    async with running():
        await labelled_and_named(database)
        for _ in range(2):
            await asyncio.to_thread(unbraid, "digest", "--post")
        (digest,) = await digests()
        assert (digest["msgtype"], digest["m.mentions"]) == ("m.notice", {})
        assert "&lt;b&gt;How do I pin" in digest["formatted_body"]
        assert not [
            each
            for each in (await bo.call("GET", "notifications"))["notifications"]
            if OURS in each["event"]["content"]
        ]
        await ada.redact(lobby, question)

        async def mended():
            return [each for each in await digests() if each != digest]

        await eventually(mended)
        assert ["How do I pin" in each["body"] for each in await digests()] == [False]


async def test_invitations_upgrades_and_encryption(synapse, ada, bot, database, monkeypatch, unbraid):
    monkeypatch.setenv("MATRIX_INVITES_FROM", ada.id)
    stranger = await Account(synapse).register("Cy")
    personal = await ada.create()
    await bot.call("POST", f"join/{personal}", {})
    encryption = {"type": "m.room.encryption", "content": {"algorithm": "m.megolm.v1.aes-sha2"}}
    async with running():
        await stranger.say(await stranger.create("private_chat", invite=[bot.id]), "uninvited")
        await ada.say(await ada.create("private_chat", invite=[bot.id], is_direct=True), "direct")
        await ada.say(personal, "not a room of the bot's")
        secret = await ada.create("private_chat", invite=[bot.id], initial_state=[encryption])
        room = await ada.create("private_chat", invite=[bot.id])
        await ada.say(room, "before")
        await comes_to_hold(database, ["before"])
        new = (await ada.call("POST", f"rooms/{room}/upgrade", {"new_version": "12"}))["replacement_room"]
        await ada.say(new, "after")
        await ada.call("POST", f"rooms/{new}/invite", {"user_id": bot.id})
        await comes_to_hold(database, ["before", "after"])
    async with running():
        await asyncio.to_thread(unbraid, "digest", "--post")
        await ada.call("POST", f"rooms/{new}/kick", {"user_id": bot.id})

        async def left():
            return {each.key.id: each.standing for each in await channels(database)} == {
                secret: "encrypted",
                room: "archived",
                new: "left",
            }

        await eventually(left)
    assert ["encrypted" in notice["body"] for notice in await ada.notices(secret)] == [True]


async def test_a_password_login_waits_out_the_rate_limit(
    synapse, ada, bot, lobby, database, monkeypatch, caplog
):
    monkeypatch.delenv("MATRIX_ACCESS_TOKEN")
    monkeypatch.setenv("MATRIX_USER", bot.id)
    monkeypatch.setenv("MATRIX_PASSWORD", bot.password)
    async with running():
        await ada.ask(lobby, "help")
    for _ in range(3):
        await ada.say(lobby, "!threads stats")
    synapse.stop()
    await asyncio.to_thread(synapse.start, rc_message={"per_second": 2, "burst_count": 1})

    async def answered():
        return len(await ada.notices(lobby)) == 5

    try:
        async with running():
            assert await eventually(answered)
    finally:
        synapse.stop()
        await asyncio.to_thread(synapse.start)
    monkeypatch.setenv("MATRIX_PASSWORD", "wrong")
    with pytest.raises(UnbraidError, match="MATRIX_PASSWORD"):
        await serve(load_settings())


async def test_a_revoked_token_stops_matrix_and_leaves_slack_running(
    slack, transport, room, ada, bot, lobby, database, unbraid, caplog
):
    async def stopped():
        return "MATRIX_ACCESS_TOKEN" in caplog.text

    assert "not in #" in await asyncio.to_thread(unbraid, "doctor")
    async with running():
        assert "Matrix: in #" in await asyncio.to_thread(unbraid, "doctor")
        await bot.call("POST", "logout", {})
        await ada.say(lobby, "wakes the request that was waiting")
        await eventually(stopped)
        assert await slack.deliver(slack.say(room, slack.add_user("cy"), DISK))
    assert DISK in await texts(database)
    assert bot.token not in caplog.text
    assert "1 check failed" in await asyncio.to_thread(unbraid, "doctor", succeeds=False)
