"""An acknowledged message is never lost or doubled, whatever fails."""

import asyncio
import json
import random
import resource
import signal
from pathlib import Path

import pytest
from sqlalchemy import text

from bot.store import engines
from tests.helpers import PIN, eventually, on_both, texts
from tests.running import caught_up, get, healthy, hours_ago, labelled_and_named, only, process, running


@pytest.fixture
def no_history(slack):
    """So that catching up cannot hide a loss."""
    slack.fail("conversations.history", "missing_scope", times=1000)


@on_both
@only("http")
async def test_sigkill_at_any_moment(slack, transport, room, ada, database, no_history):
    events, chance = [slack.wrap(slack.say(room, ada, f"message {n}")) for n in range(240)], random.Random(7)
    acknowledged = set()

    async def send(share):
        for event in share:
            if await slack.deliver(event, timeout=60):
                acknowledged.add(event["event"]["text"])

    for goal in (chance.randrange(10, 100), chance.randrange(110, 200), len(events)):
        async with process("--role=ingest") as bot:
            waiting = [event for event in events if event["event"]["text"] not in acknowledged]
            sending = asyncio.gather(*(send(waiting[n::8]) for n in range(8)))
            while len(acknowledged) < goal and not sending.done():
                await asyncio.sleep(0.001)
            bot.kill()
            await sending
        assert acknowledged <= set(await texts(database))
    assert sorted(await texts(database)) == sorted(event["event"]["text"] for event in events)


@on_both
async def test_sigterm_finishes_the_post_under_way_and_logs_no_secret(
    slack, transport, room, ada, database, monkeypatch
):
    slack.say(room, ada, PIN, at=hours_ago(2))
    async with running():
        await caught_up(database)
    await database.write(
        lambda connection: connection.execute(
            text("UPDATE channels SET scheduled_until = '2020-01-01 00:00:00'")
        )
    )
    monkeypatch.setenv("UNBRAID_DIGEST_ENABLED", "true")
    monkeypatch.setenv("UNBRAID_LOG_FORMAT", "json")
    slack.stall("chat.postMessage", 2)

    async def posting():
        return "chat.postMessage" in slack.calls

    async with process("--role=ingest", "--role=schedule") as bot:
        await eventually(posting)
        bot.send_signal(signal.SIGTERM)
        assert await bot.wait() == 0
    assert (
        await database.read(lambda connection: connection.scalar(text("SELECT post_id FROM digests")))
        == slack.posts[0]["ts"]
    )
    log = Path("bot.log").read_text()
    assert {json.loads(line)["level"] for line in log.splitlines()} == {"INFO"}
    assert not [secret for secret in ("pin a package", "xoxb-", "xapp-") if secret in log]


@on_both
async def test_a_locked_database_delays_the_acknowledgement(
    slack, transport, room, ada, database, database_url, no_history
):
    other, event = engines.create(database_url), slack.wrap(slack.say(room, ada, "patient"))
    async with running():
        with other.execution_options(writes=True).begin() as connection:
            if other.name == "postgresql":
                connection.execute(text("LOCK TABLE messages"))
            assert not await slack.deliver(event, timeout=0.5)
        assert await slack.deliver(event, retry=1, timeout=60)
    other.dispose()
    assert await texts(database) == ["patient"]


@only("http")
async def test_a_full_disk_under_sqlite(slack, transport, room, ada, database, no_history):
    event = slack.wrap(slack.say(room, ada, "confidential"))
    async with process("--role=ingest") as bot:
        resource.prlimit(bot.pid, resource.RLIMIT_FSIZE, (4096, -1))
        assert not await slack.deliver(event, timeout=60)
        resource.prlimit(bot.pid, resource.RLIMIT_FSIZE, (-1, -1))
        assert await slack.deliver(event, retry=1, timeout=60)
    assert await texts(database) == ["confidential"]
    assert "the database failed" in Path("bot.log").read_text()


@pytest.mark.postgres
@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
@only("http")
async def test_a_full_disk_and_a_restart_under_postgresql(
    slack, transport, room, ada, database, postgres, no_history, caplog
):
    def execute(statement):
        return database.write(lambda connection: connection.execute(text(statement)))

    await execute("""
        CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql
        AS $$BEGIN RAISE disk_full USING DETAIL = NEW.text; END$$;
        CREATE TRIGGER no_room BEFORE INSERT ON messages FOR EACH ROW EXECUTE FUNCTION refuse()""")
    first, second = (slack.wrap(slack.say(room, ada, words)) for words in ("confidential", "later"))
    async with running():
        assert not await slack.deliver(first, timeout=60)
        await execute("DROP TRIGGER no_room ON messages")
        assert await slack.deliver(first, retry=1, timeout=60)
        await labelled_and_named(database)
        await asyncio.to_thread(postgres.crash)
        try:
            assert not await slack.deliver(second, timeout=60)
            assert (await get("/healthz"))[0] == 503
        finally:
            await asyncio.to_thread(postgres.start)
        await eventually(healthy)
        assert await slack.deliver(second, retry=1, timeout=60)
        await labelled_and_named(database)
    assert await texts(database) == ["confidential", "later"]
    assert "disk_full" in caplog.text
    assert "confidential" not in caplog.text
