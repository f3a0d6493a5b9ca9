"""Puts `unbraid run` under load from the tests' stand-in for Slack, on loopback, with real chat text.

Usage: python -m benchmarks.load steady|burst|large|cluster CHAT_LINES [SECONDS [RATE [PROCESSES]]]
"""

import asyncio
import os
import sys
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Awaitable, Iterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from itertools import count, cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import aiohttp
import numpy as np
import psutil
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import func, select

from benchmarks.commands import UNBRAID
from benchmarks.filled_store import fill, read_once
from bot.events import ChannelKey
from bot.files.sources import read_events
from bot.store import tables
from bot.store.database import Database, open_database
from bot.store.labelling import unlabelled
from tests.fake_slack import FakeSlack
from tests.helpers import free_port
from tests.servers import Postgres


class Bot:
    def __init__(self, bench: "Bench", *roles: str, **variables: str) -> None:
        self._arguments = [f"--role={role}" for role in roles]
        self.port, slack = free_port(), bench.slack
        self._environment = os.environ | {
            "UNBRAID_DATABASE_URL": bench.url,
            "UNBRAID_PORT": str(self.port),
            "UNBRAID_DIGEST_ENABLED": "false",
            "SLACK_API_URL": slack.api_url,
            "SLACK_BOT_TOKEN": slack.bot_token,
            **(variables or {"SLACK_APP_TOKEN": slack.app_token}),
        }

    async def start(self) -> None:
        self.process = await asyncio.create_subprocess_exec(
            UNBRAID, "run", *self._arguments, env=self._environment
        )
        while await self.get("healthz") != "ok":
            await asyncio.sleep(0.2)

    async def kill(self) -> None:
        self.process.kill()
        await self.process.wait()

    async def get(self, path: str) -> str:
        with suppress(aiohttp.ClientError):
            async with aiohttp.request("GET", f"http://127.0.0.1:{self.port}/{path}") as response:
                return await response.text()
        return ""

    async def labelled_within(self) -> Counter[float]:
        """How many messages were labelled within each number of seconds."""
        samples = (
            s for family in text_string_to_metric_families(await self.get("metrics")) for s in family.samples
        )
        return Counter(
            {float(s.labels["le"]): int(s.value) for s in samples if s.name == "unbraid_label_seconds_bucket"}
        )

    @property
    def megabytes(self) -> int:
        return psutil.Process(self.process.pid).memory_info().rss // 1_000_000


class Bench:
    def __init__(self, slack: FakeSlack, database: Database, url: str, file: str) -> None:
        self.slack, self.database, self.url = slack, database, url
        self.chat = list(read_events(Path(file)))
        self.caller = slack.add_user("caller")
        self._users = {
            name: slack.add_user(name) for name in sorted({event.message.user for event in self.chat})
        }
        self._places: dict[str, Iterator[int]] = defaultdict(lambda: count(97 * len(self._places)))
        slack.page_size = 1000

    def rooms(self, number: int) -> list[str]:
        return [self.slack.add_channel(f"room-{index}", people={self.caller}) for index in range(number)]

    def fill(self, spans: dict[str, tuple[timedelta, timedelta]]) -> None:
        now, team = datetime.now(UTC), self.slack.team_id
        rooms = {
            ChannelKey("slack", team, room): (now - start, now - end) for room, (start, end) in spans.items()
        }
        fill(self.database, read_once(self.chat), rooms)

    def event(self, room: str) -> Any:
        message = self.chat[next(self._places[room]) % len(self.chat)].message
        return self.slack.wrap(self.slack.say(room, self._users[message.user], message.text or "."))

    async def send(self, room: str) -> float:
        """Milliseconds until it is acknowledged."""
        start = time.perf_counter()
        assert await self.slack.deliver(self.event(room), timeout=600)
        return 1000 * (time.perf_counter() - start)

    async def rows(self, table: Any) -> int:
        return (
            await self.database.read(
                lambda connection: connection.scalar(select(func.count()).select_from(table))
            )
            or 0
        )

    async def idle(self) -> None:
        """Until the bot has stopped calling Slack and has labelled everything."""
        calls = -1
        while calls != len(self.slack.calls) or (await self.database.read(unlabelled))[0]:
            calls = len(self.slack.calls)
            await asyncio.sleep(2)

    @asynccontextmanager
    async def running(self, *roles: str) -> AsyncIterator[Bot]:
        bot = Bot(self, *roles)
        await bot.start()
        try:
            await self.idle()
            yield bot
        finally:
            await bot.kill()


async def paced(sends: Iterator[Awaitable[float]], rate: int, seconds: int) -> list[float]:
    start, tasks = time.perf_counter(), []
    for number, send in enumerate(islice(sends, rate * seconds)):
        await asyncio.sleep(start + number / rate - time.perf_counter())
        tasks.append(asyncio.ensure_future(send))
    return await asyncio.gather(*tasks)


async def steady(bench: Bench, seconds: int = 600, rate: int = 100, processes: int = 1) -> None:
    """The channels start with a past and one new message each, so that each has its stream open."""
    rooms = bench.rooms(200)
    bench.fill(dict.fromkeys(rooms, (timedelta(days=25), timedelta(days=15))))
    async with AsyncExitStack() as stack:
        roles = [("ingest", "schedule"), ("label",)] if processes == 2 else [()]
        *_, bot = bots = [await stack.enter_async_context(bench.running(*each)) for each in roles]
        await asyncio.gather(*map(bench.send, rooms))
        await bench.idle()
        stored, earlier, memory, times = (
            await bench.rows(tables.messages),
            await bot.labelled_within(),
            [],
            [],
        )
        sends = map(bench.send, cycle(rooms))
        for _ in range(10):
            times += await paced(sends, rate, seconds // 10)
            memory.append(sum(each.megabytes for each in bots))
        await bench.idle()
        within = await bot.labelled_within() - earlier
    labelled = min(limit for limit, number in within.items() if number >= 0.99 * len(times))
    print(
        f"{len(times):,} events. Acknowledged: p99 {np.percentile(times, 99):.0f} ms. "
        f"Labelled: p99 within {labelled} s."
    )
    print(
        f"Lost: {stored + len(times) - await bench.rows(tables.messages)}. "
        f"Memory after each tenth, in MB: {memory}"
    )


async def burst(bench: Bench) -> None:
    async def sender(room: str) -> list[float]:
        return [await bench.send(room) for _ in range(200)]

    rooms = bench.rooms(50)
    async with bench.running():
        start = time.perf_counter()
        times = np.concatenate(await asyncio.gather(*map(sender, rooms)))
        print(
            f"{len(times):,} events in {time.perf_counter() - start:.0f} s. "
            f"Slowest acknowledgement: {times.max():.0f} ms."
        )
    print(f"Lost: {len(times) - await bench.rows(tables.messages)}.")


async def large(bench: Bench) -> None:
    """The caller is in every channel. A tenth of them had all their messages in the last day."""
    rooms = bench.rooms(2000)
    bench.fill({room: (timedelta(days=10 if n % 10 else 1), timedelta(0)) for n, room in enumerate(rooms)})
    # Catching up would find that the stand-in lacks these messages, and erase them.
    bench.slack.fail("conversations.history", "missing_scope", times=10 * len(rooms))

    async def ask(room: str, typed: str) -> float:
        start = time.perf_counter()
        assert "went wrong" not in str(await bench.slack.command(room, bench.caller, typed))
        return 1000 * (time.perf_counter() - start)

    async with bench.running() as bot:
        await asyncio.gather(*map(bench.send, rooms[:50]))
        await bench.idle()
        searches = ["search macro", "search how do I read a file line by line", "search nowherefound"]
        for typed, times in [("", 200), ("open", 40), ("all", 3), *((each, 5) for each in searches)]:
            took = [await ask(room, typed) for room in rooms[:times]]
            print(f"/threads {typed}: p95 {np.percentile(took, 95):.0f} ms")
        print(f"{await bench.rows(tables.messages):,} messages. With 50 channels open: {bot.megabytes} MB.")


async def cluster(bench: Bench, seconds: int = 200) -> None:
    """Digests fall due as the second process is killed. An event that fails is sent to the next process."""
    slack, rooms = bench.slack, bench.rooms(30)
    digest = {
        "UNBRAID_DIGEST_ENABLED": "true",
        "UNBRAID_DIGEST_TIMEZONE": "UTC",
        "SLACK_SIGNING_SECRET": slack.signing_secret,
    }
    due = datetime.now(UTC) + timedelta(seconds=140)
    bots = [Bot(bench, **digest, UNBRAID_DIGEST_TIME=f"{due:%H:%M:%S}") for _ in range(3)]
    await asyncio.gather(*(bot.start() for bot in bots))
    fronts = cycle(bots)

    async def send(room: str) -> float:
        event = bench.event(room)
        while True:
            slack.use_http(f"http://127.0.0.1:{next(fronts).port}/slack/events")
            if await slack.deliver(event, timeout=30):
                return 0

    async def kill_each_minute() -> None:
        for minute, bot in zip(range(seconds // 60), cycle(bots)):
            await asyncio.sleep((due - datetime.now(UTC)).total_seconds() + 60 * minute - 57)
            await bot.kill()
            await bot.start()

    try:
        sent, _ = await asyncio.gather(paced(map(send, cycle(rooms)), 15, seconds), kill_each_minute())
        await bench.idle()
    finally:
        await asyncio.gather(*(bot.kill() for bot in bots))
    stored, labelled = await bench.rows(tables.messages), await bench.rows(tables.labels)
    posts = Counter(post["channel"] for post in slack.posts)
    print(f"Sent {len(sent):,}, stored {stored:,}, labelled {labelled:,}.")
    print(f"{len(posts)} of {len(rooms)} channels got their digest; doubled: {posts.total() - len(posts)}.")


async def main(name: str, file: str, *numbers: str) -> None:
    scenario: Any = {each.__name__: each for each in (steady, burst, large, cluster)}[name]
    with ExitStack() as stack:
        if scenario is cluster:
            url = stack.enter_context(Postgres()).new_database()
        else:
            url = f"sqlite:///{stack.enter_context(TemporaryDirectory())}/load.db"
        async with FakeSlack() as slack:
            await scenario(
                Bench(slack, stack.enter_context(open_database(url)), url, file), *map(int, numbers)
            )


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
