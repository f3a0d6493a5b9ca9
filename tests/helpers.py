import asyncio
import json
import socket
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import settings

from bot.conversations.conversation import conversations_of
from bot.conversations.entries import Entry
from bot.conversations.quoting import Names
from bot.events import ChannelKey, Posted
from bot.store import history
from bot.store.directory import channels_where
from bot.store.ingest import store_events
from disentangle import Intent, Label, Message
from disentangle.judge import Judge

START = datetime(2026, 3, 10, 9, tzinfo=UTC)
CHANNEL = ChannelKey("slack", "T0FAKE", "C1")

seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)
on_both = pytest.mark.parametrize(
    "database_url", ["sqlite", pytest.param("postgresql", marks=pytest.mark.postgres)], indirect=True
)

PIN = "How do I pin a package to one version?"
DISK = "Why does my docker build run out of disk space?"
JUDGE = Judge.load()


def said(id, user="ada", text=PIN, minute=None, **fields):
    return Message(
        str(id), user, text, START + timedelta(minutes=int(id) if minute is None else minute), **fields
    )


def posted(*arguments, **fields):
    return Posted(CHANNEL, said(*arguments, **fields))


def entry(id, user, intent, text, conversation="c", **event):
    label = Label(str(id), conversation, str(id - 1) if id and intent != "OQ" else None, Intent(intent), 0.8)
    return Entry(replace(posted(id, user, text), **event), label)


def conversations(entries, **names):
    return conversations_of(entries, Names(names), JUDGE)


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
    await database.write(store_events, events)


async def channels(database):
    return await database.read(channels_where)


async def stored(database):
    """Every stored event with its label."""
    return await database.read(
        lambda connection: [
            pair for channel in channels_where(connection) for pair in history.everything(connection, channel)
        ]
    )


async def texts(database):
    return [event.message.text for event, _ in await stored(database)]


async def stored_labels(database):
    return [label for _, label in await stored(database)]


async def eventually(check):
    """The first true result of an async check. The limit only ends a test that would hang."""
    async with asyncio.timeout(90):
        while not (result := await check()):
            await asyncio.sleep(0.05)
    return result


def decisions(labels):
    return [(label.id, label.conversation, label.reply_to, label.intent) for label in labels]


def score(report, name):
    return float(dict(line.split()[:2] for line in report.splitlines())[name])
