"""Runs the whole bot, as `unbraid run` does."""

import asyncio
import os
import sys
import time
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import aiohttp
import pytest
from sqlalchemy import select

from bot.service import serve
from bot.settings import load_settings
from bot.store import tables
from bot.store.scans import Purpose
from tests.helpers import channels, eventually, stored, texts

over_both = pytest.mark.parametrize("transport", ["socket", "http"], indirect=True)


def only(name):
    return pytest.mark.parametrize("transport", [name], indirect=True)


def hours_ago(hours):
    return time.time() - hours * 3600


async def get(path, headers=None):
    async with aiohttp.request(
        "GET", f"http://127.0.0.1:{os.environ['UNBRAID_PORT']}{path}", headers=headers
    ) as response:
        return response.status, await response.text()


async def healthy():
    with suppress(aiohttp.ClientError):
        return (await get("/healthz"))[0] == 200
    return False


@asynccontextmanager
async def running():
    bot = asyncio.create_task(serve(load_settings()))

    async def started():
        return bot.result() if bot.done() else await healthy()

    try:
        await eventually(started)
        yield bot
    finally:
        bot.cancel()
        with suppress(asyncio.CancelledError):
            await bot


@asynccontextmanager
async def process(*arguments):
    """The real command. It is killed at the end unless it has stopped."""
    command = Path(sys.executable).with_name("unbraid")
    with Path("bot.log").open("ab") as log:
        child = await asyncio.create_subprocess_exec(command, "run", *arguments, stderr=log)
    try:
        await eventually(healthy)
        yield child
    finally:
        with suppress(ProcessLookupError):
            child.kill()
        await child.wait()


async def labelled_and_named(database):
    async def done():
        return all(label and event.message.user_name for event, label in await stored(database))

    await eventually(done)


async def caught_up(database):
    """Channels are looked up, history is read, and its messages are labelled."""

    async def done():
        known = await channels(database)
        waiting = select(tables.scans).where(tables.scans.c.purpose != Purpose.LOST)
        tended = all(each.audience and (each.members_checked_at or each.standing == "left") for each in known)
        return (
            known
            and tended
            and not await database.read(lambda connection: connection.execute(waiting).first())
        )

    await eventually(done)
    await labelled_and_named(database)


async def comes_to_hold(database, expected):
    async def done():
        return sorted(await texts(database)) == sorted(expected)

    with suppress(TimeoutError):
        await eventually(done)
    assert sorted(await texts(database)) == sorted(expected)
