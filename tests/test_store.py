import asyncio
import os
from dataclasses import replace
from datetime import timedelta
from itertools import count
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sqlalchemy import func, select

from bot.errors import UnbraidError
from bot.events import ChannelKey, Deleted, Reacted, Reaction
from bot.files.channels import channels_in
from bot.store import history, search, tables
from bot.store.corrections import regroup
from bot.store.database import open_database
from bot.store.directory import find_channel
from bot.store.ingest import store_events
from tests.helpers import (
    CHANNEL,
    DISK,
    START,
    channels,
    groups,
    on_both,
    posted,
    seeded,
    store,
    stored,
    stored_labels,
    texts,
)

TICK = Reaction("white_check_mark", "ada")
ROOMS = count()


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
    Reacted(CHANNEL, "1", TICK, START + timedelta(hours=1)),
    Reacted(CHANNEL, "2", TICK, START + timedelta(hours=1)),
    Reacted(CHANNEL, "3", TICK, START + timedelta(hours=1)),
    Reacted(CHANNEL, "3", TICK, START + timedelta(hours=2), present=False),
]
deliveries = st.lists(st.sampled_from(EVENTS), max_size=4).flatmap(
    lambda more: st.permutations(EVENTS + more)
)


@on_both
@settings(seeded, max_examples=25, suppress_health_check=list(HealthCheck))
@given(deliveries, st.randoms(use_true_random=False))
def test_any_order_repetition_and_interruption_ends_in_the_same_messages(database, events, random):
    room = CHANNEL._replace(id=f"C{next(ROOMS)}")
    waiting = events = [replace(event, channel=room) for event in events]
    while waiting:
        size = random.randint(1, 4)
        batch, waiting = waiting[:size], waiting[size:]
        if random.random() < 0.3:
            with pytest.raises(InterruptedError), database.writing() as connection:
                store_events(connection, batch)
                raise InterruptedError
            waiting, batch = waiting + batch[1:], batch[:1]
        with database.writing() as connection:
            store_events(connection, batch)
    expected = [replace(EVENTS[2], channel=room, reactions=(TICK,)), replace(EVENTS[6], channel=room)]
    with database.reading() as connection:
        assert [
            event for event, _ in history.everything(connection, find_channel(connection, room))
        ] == expected
    assert channels_in(events) == {room: expected}


@on_both
async def test_writers_that_race_never_revive_a_deleted_message(database):
    await store(database, posted(0))
    racers = [store(database, event) for n in range(1, 30) for event in (posted(n), Deleted(CHANNEL, str(n)))]
    await asyncio.gather(*racers)
    assert len(await texts(database)) == 1


@on_both
async def test_search_takes_words_literally_in_any_case(database):
    await store(
        database, posted(1, text="100% of Größe_x"), posted(2, text="100 of größeYx"), posted(3, text="Élan")
    )
    among = await channels(database)
    for words, ids in [
        (["100%"], "1"),
        (["größe_x", "OF"], "1"),
        (["100"], "21"),
        (["élan"], "3"),
        (["' OR 1"], ""),
    ]:
        assert [hit.id for hit in await database.read(search.with_words, among, words, 9)] == list(ids)


@on_both
async def test_the_same_ids_elsewhere_are_other_messages(database):
    places = [
        CHANNEL,
        CHANNEL._replace(workspace="T2"),
        CHANNEL._replace(id="C2"),
        ChannelKey("matrix", *CHANNEL[1:]),
    ]
    await store(database, *(replace(posted(1), channel=place) for place in places), Deleted(CHANNEL, "1"))
    assert {event.channel for event, _ in await stored(database)} == set(places[1:])


@on_both
async def test_a_deletion_takes_the_label_and_vector_too(database, new_labeller):
    await store(database, posted(1))
    await new_labeller().step()
    await store(database, Deleted(CHANNEL, "1"))
    with database.reading() as connection:
        for table in (tables.messages, tables.labels, tables.vectors):
            assert connection.scalar(select(func.count()).select_from(table)) == 0


@on_both
async def test_corrections_beat_native_threads_which_beat_the_model(database, new_labeller):
    other = posted(900, "cy", DISK)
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

    await database.write(regroup, channel, {each.conversation: [each.id] for each in labels[::3]}, "U7")

    async def move(message, to):
        await database.write(regroup, channel, {to.conversation: [message]}, "U7")
        user = {"1": "ada", "3": "di"}[message]
        await store(database, edited(posted(message, user), f"reworded for {to.id}", 1))
        await new_labeller().catch_up(channel)
        entries = await database.read(history.entries_in, channel, history.Period())
        return [sorted(group) for group in groups(entry.label for entry in entries)]

    assert await move("3", labels[3]) == [["1", "2"], ["3", "900"]]
    assert await move("1", labels[3]) == [["1", "2", "3", "900"]]
    assert await move("3", labels[0]) == [["1", "2", "900"], ["3"]]


async def test_the_work_of_a_recent_query_does_not_grow_with_the_channel(database, new_labeller, sample):
    async def steps():
        (channel,), counted = await channels(database), []
        await new_labeller().catch_up(channel)
        with database.reading() as connection:
            driver = connection.connection.driver_connection
            driver.set_progress_handler(lambda: counted.append(1), 100)
            assert history.entries_in(connection, channel, history.Period(latest=5))
            driver.set_progress_handler(None, 0)
        return len(counted)

    await store(database, *sample)
    short = await steps()
    await store(
        database,
        *(replace(posted(-n, minute=-999, system=True), channel=sample[0].channel) for n in range(1, 600)),
    )
    assert await steps() < 1.5 * short


async def test_the_file_is_private(database):
    assert Path("store.db").stat().st_mode & 0o077 == 0


async def test_a_backup_is_whole_and_private_and_overwrites_nothing(database, unbraid, monkeypatch):
    await store(database, posted(1))
    exported = unbraid("export")
    unbraid("backup", "copy.db")
    assert "exists" in unbraid("backup", "copy.db", succeeds=False)
    monkeypatch.setenv("UNBRAID_DATABASE_URL", "sqlite:///copy.db")
    assert unbraid("export") == exported
    assert Path("copy.db").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    "url", ["nonsense", "sqlite://", "mysql://ada:hunter2@localhost/chat", "sqlite:///notes.txt"]
)
async def test_a_bad_database_is_explained_without_its_password(url):
    Path("notes.txt").write_text("not a database, and not to be overwritten " * 20)
    with (
        pytest.raises(UnbraidError, match=r"UNBRAID_DATABASE_URL|not a database") as caught,
        open_database(url),
    ):
        pass
    assert "hunter2" not in str(caught.value)
    assert os.listdir() == ["notes.txt"]  # noqa: PTH208
