import asyncio
import json
import socket
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from hypothesis import settings

from bot.conversations.entries import Entry
from bot.events import ChannelKey, Deleted, Posted
from bot.store import history
from bot.store.directory import all_channels
from bot.store.ingest import store_deletion, store_messages
from disentangle import Intent, Label, Message

START = datetime(2026, 3, 10, 9, tzinfo=UTC)
CHANNEL = ChannelKey("slack", "T0FAKE", "C1")

seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)


def said(id, user="ada", text="How do I pin a package to one version?", minute=None, **fields):
    return Message(
        str(id), user, text, START + timedelta(minutes=int(id) if minute is None else minute), **fields
    )


def posted(*arguments, **fields):
    return Posted(CHANNEL, said(*arguments, **fields))


def entry(id, user, intent, text, conversation="c", **event):
    label = Label(str(id), conversation, None, Intent(intent), 0.8)
    return Entry(replace(posted(id, user, text), **event), label)


def repeated(events, days):
    """The same chat on several days running, as one long channel."""

    def shifted(message, day):
        thread = message.thread and f"{day}-{message.thread}"
        return replace(
            message, id=f"{day}-{message.id}", thread=thread, time=message.time + timedelta(days=day)
        )

    return [replace(event, message=shifted(event.message, day)) for day in range(days) for event in events]


def groups(labels):
    """The conversations as sets of ids, whatever their keys."""
    found = {}
    for label in labels:
        found.setdefault(label.conversation, set()).add(label.id)
    return sorted(found.values(), key=min)


def json_lines(text):
    return [json.loads(line) for line in text.split("\n") if line]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


async def store(database, *events):
    async with database.writing() as connection:
        for event in events:
            if isinstance(event, Deleted):
                await store_deletion(connection, event)
            else:
                await store_messages(connection, [event])


async def channels(database):
    async with database.reading() as connection:
        return await all_channels(connection)


async def stored(database):
    """Every stored event with its label."""
    async with database.reading() as connection:
        return [
            pair
            for channel in await all_channels(connection)
            async for pair in history.everything(connection, channel)
        ]


async def stored_labels(database):
    return [label for _, label in await stored(database)]


async def eventually(check):
    """The first true result of an async check. The limit only ends a test that would hang."""
    async with asyncio.timeout(120):
        while not (result := await check()):
            await asyncio.sleep(0.05)
    return result
