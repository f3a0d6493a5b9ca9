import asyncio
import os
import sqlite3
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from alembic import command
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy import func, select

from bot.errors import UnbraidError
from bot.events import ChannelKey, Deleted
from bot.store import history, tables
from bot.store.database import migration_config, open_database
from tests.helpers import CHANNEL, START, channels, groups, posted, seeded, store, stored, stored_labels


def edited(event, text, hours):
    return replace(event, message=replace(event.message, text=text), edited_at=START + timedelta(hours=hours))


EVENTS = [
    posted(1),
    edited(posted(1), "second", 1),
    edited(posted(1), "third", 2),
    posted(2),
    edited(posted(2), "secret", 1),
    Deleted(CHANNEL, "2"),
    posted(3, thread="2"),
]


@settings(seeded, max_examples=20)
@given(st.lists(st.sampled_from(EVENTS), max_size=4).flatmap(lambda extra: st.permutations(EVENTS + extra)))
def test_any_order_and_repetition_ends_in_the_same_messages(events):
    async def outcome(folder):
        async with open_database(f"sqlite:///{folder}/db") as database:
            await store(database, *events)
            return [event for event, _ in await stored(database)]

    with TemporaryDirectory() as folder:
        assert asyncio.run(outcome(folder)) == [EVENTS[2], EVENTS[6]]


async def test_the_same_ids_elsewhere_are_other_messages(database):
    places = [
        CHANNEL,
        CHANNEL._replace(workspace="T2"),
        CHANNEL._replace(id="C2"),
        ChannelKey("matrix", *CHANNEL[1:]),
    ]
    await store(database, *(replace(posted(1), channel=place) for place in places), Deleted(CHANNEL, "1"))
    assert [event.channel for event, _ in await stored(database)] == places[1:]


async def test_a_deletion_takes_the_label_and_vector_too(database, new_labeller):
    await store(database, posted(1))
    await new_labeller().step()
    await store(database, Deleted(CHANNEL, "1"))
    async with database.reading() as connection:
        for table in (tables.messages, tables.labels, tables.vectors):
            assert await connection.scalar(select(func.count()).select_from(table)) == 0


async def test_corrections_beat_native_threads_which_beat_the_model(database, new_labeller):
    other = posted(900, "cy", "Why does my docker build run out of disk space?")
    await store(
        database,
        posted(1),
        posted(2, "bo", "use ==", thread="1"),
        posted(3, "di", "or ~=", thread="1"),
        other,
    )
    await new_labeller().step()
    (channel,), labels = await channels(database), await stored_labels(database)
    assert groups(labels) == [{"1", "2", "3"}, {"900"}]

    async def move(message, to):
        async with database.writing() as connection:
            assert await history.move_message(connection, channel, message, to.conversation, "U7")
        await store(database, edited(posted(message), f"reworded for {to.id}", 1))
        await new_labeller().catch_up(channel)
        async with database.reading() as connection:
            found = await history.conversations_in(connection, channel, history.Period())
        return sorted([message.id for message in conversation.messages] for conversation in found)

    assert await move("3", labels[3]) == [["1", "2"], ["3", "900"]]
    assert await move("1", labels[3]) == [["1", "2", "3", "900"]]
    assert await move("3", labels[0]) == [["1", "2", "900"], ["3"]]


async def test_the_work_of_a_recent_query_does_not_grow_with_the_channel(database, new_labeller, sample):
    async def steps():
        (channel,), counted = await channels(database), []
        await new_labeller().catch_up(channel)
        async with database.reading() as connection:
            driver = (await connection.get_raw_connection()).driver_connection
            await driver.set_progress_handler(lambda: counted.append(1), 100)
            assert await history.latest_conversations(connection, channel, 5)
            await driver.set_progress_handler(None, 0)
        return len(counted)

    await store(database, *sample)
    short = await steps()
    await store(
        database,
        *(replace(posted(-n, minute=-999, system=True), channel=sample[0].channel) for n in range(1, 600)),
    )
    assert await steps() < 1.5 * short


async def test_the_migrations_build_exactly_the_tables(database):
    async with database.reading() as connection:
        await connection.run_sync(lambda sync: command.check(migration_config(sync)))
        assert await connection.scalar(select(func.count()).select_from(tables.messages)) == 0


async def test_the_file_is_private(database):
    assert Path("store.db").stat().st_mode & 0o077 == 0


def test_a_database_from_a_newer_release_is_refused(unbraid):
    unbraid("export")
    with closing(sqlite3.connect("store.db")) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    assert "newer Unbraid" in unbraid("export", succeeds=False)


@pytest.mark.parametrize(
    "url", ["nonsense", "sqlite://", "mysql://ada:hunter2@localhost/chat", "sqlite:///notes.txt"]
)
async def test_a_bad_database_is_explained_without_its_password(url):
    Path("notes.txt").write_text("not a database, and not to be overwritten " * 20)
    with pytest.raises(UnbraidError, match=r"UNBRAID_DATABASE_URL|not a database") as caught:
        async with open_database(url):
            pass
    assert "hunter2" not in str(caught.value)
    assert os.listdir() == ["notes.txt"]  # noqa: PTH208
