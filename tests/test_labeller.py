import asyncio
from dataclasses import replace
from datetime import timedelta
from types import SimpleNamespace

import pytest
import torch
from sqlalchemy import select

from bot import metrics, models
from bot.events import Deleted, Posted
from bot.labelling import agenda, reader
from bot.labelling.reader import CONTEXT, UNFROZEN
from bot.labelling.streams import OpenStreams
from bot.store import tables
from disentangle import stream
from disentangle.stream import Stream
from tests.helpers import (
    CHANNEL,
    channels,
    eventually,
    groups,
    on_both,
    posted,
    repeated,
    store,
    stored,
    stored_labels,
)


@pytest.fixture
def reads(monkeypatch):
    """How many messages each call of the model took in."""
    sizes, read = [], Stream.read
    monkeypatch.setattr(
        Stream, "read", lambda self, records, **how: sizes.append(len(records)) or read(self, records, **how)
    )
    together = stream.read_together
    monkeypatch.setattr(
        stream, "read_together", lambda model, new: sizes.append(len(new)) or together(model, new)
    )
    return sizes


async def settle(database, labeller):
    for channel in await channels(database):
        await labeller.catch_up(channel)
    return await stored_labels(database)


async def test_each_message_is_encoded_once_across_arrivals_restarts_and_settling(
    database, new_labeller, model, sample, encoded
):
    for number, event in enumerate(sample):
        if number % 60 == 0:
            labeller = new_labeller()
        await store(database, event)
        assert await labeller.step()
        assert not await labeller.step()
    labels = await settle(database, labeller)
    assert len(encoded) == sum(not event.message.system for event in sample)
    assert groups(labels) == groups(model.label(event.message for event in sample))
    with database.reading() as connection:
        assert set(connection.scalars(select(tables.labels.c.model))) == {model.version}


@on_both
async def test_busy_channels_are_labelled_in_one_batch_as_each_would_be_alone(
    database, new_labeller, model, sample, reads
):
    chats = {CHANNEL._replace(id=f"C{n}"): [e.message for e in sample[20 * n :][:4]] for n in range(3)}
    labeller = new_labeller()
    for turns in (slice(1), slice(1, 4)):
        await store(
            database, *(Posted(key, message) for key, chat in chats.items() for message in chat[turns])
        )
        while await labeller.step():
            pass
    assert reads[-1] == 9
    alone = [label for chat in chats.values() for label in model.label(chat, live=True)]
    assert groups(await stored_labels(database)) == groups(alone)


def test_idle_streams_give_way_and_busy_ones_do_not(monkeypatch):
    now, opened = 0, OpenStreams()
    monkeypatch.setattr("bot.labelling.streams.time", SimpleNamespace(monotonic=lambda: now))
    for channel in range(1000):
        opened.put(channel, "a stream")
    for seconds, kept in [(59, 1000), (61, 150), (901, 0)]:
        now = seconds
        opened.close_idle()
        assert [each for each in range(1000) if each in opened] == list(range(1000 - kept, 1000))


async def test_a_new_message_never_reruns_a_long_channel(database, new_labeller, sample, reads):
    *backlog, first, second = repeated(sample, 7)
    await store(database, *backlog)
    before = await settle(database, new_labeller())
    reads.clear()
    restarted = new_labeller()
    for event in (first, second):
        await store(database, event)
        await restarted.step()
    after = await settle(database, restarted)
    assert reads == [CONTEXT, UNFROZEN + 1, 1, 1, UNFROZEN + 1]
    assert after[: len(before) - UNFROZEN] == before[:-UNFROZEN]


@on_both
async def test_a_backlog_is_settled_in_batches_as_a_file_would_be(
    database, new_labeller, model, sample, monkeypatch
):
    monkeypatch.setattr(reader, "_BATCH", 170)
    events = repeated(sample, 3)
    await store(database, *events)
    assert groups(await settle(database, new_labeller())) == groups(model.label(e.message for e in events))


async def test_live_labels_are_settled_once_the_channel_is_quiet(
    database, new_labeller, model, sample, monkeypatch
):
    labeller = new_labeller()
    for event in sample[:30]:
        await store(database, event)
        await labeller.step()
    live = await stored_labels(database)
    monkeypatch.setattr(agenda, "SETTLE_AFTER_SECONDS", 0)
    assert await labeller.step()
    assert not await labeller.step()
    settled = await stored_labels(database)
    assert settled != live
    assert groups(settled) == groups(model.label(event.message for event in sample[:30]))


@on_both
async def test_a_late_message_is_labelled_in_its_place(database, new_labeller, model, sample):
    labeller = new_labeller()
    await store(database, *sample[:3], *sample[4:30])
    await labeller.step()
    await store(database, sample[3])
    await labeller.step()
    assert groups(await stored_labels(database)) == groups(model.label(e.message for e in sample[:30]))


async def test_an_edit_of_an_old_message_is_read_again_and_keeps_its_key(
    database, new_labeller, sample, encoded
):
    await store(database, *repeated(sample, 2))
    before = await settle(database, new_labeller())
    encoded.clear()
    (event,) = repeated(sample[2:3], 1)
    text = event.message.text + " Thanks."
    unfurled = replace(event, edited_at=event.message.time + timedelta(minutes=1))
    await store(database, unfurled)
    await settle(database, new_labeller())
    assert not encoded
    await store(
        database, replace(event, message=replace(event.message, text=text), edited_at=sample[-1].message.time)
    )
    assert groups(await settle(database, new_labeller())) == groups(before)
    assert (await stored_labels(database))[2].conversation == before[2].conversation
    assert len(encoded) == 1


@pytest.mark.parametrize("root_deleted", [False, True])
async def test_a_reply_finds_its_thread_beyond_the_window(database, new_labeller, sample, root_deleted):
    channel = sample[0].channel
    root, first, last = (
        replace(event, channel=channel)
        for event in (
            posted(1, minute=-900),
            posted(2, "bo", minute=-899, thread="1"),
            posted(10**5, "cy", thread="1"),
        )
    )
    await store(database, root, first, *repeated(sample, 5))
    key = (await settle(database, new_labeller()))[0].conversation
    await store(database, *[Deleted(channel, "1")] * root_deleted, last)
    assert (await settle(database, new_labeller()))[-1].conversation == key


@on_both
async def test_two_labellers_do_not_overwrite_each_other(database, new_labeller, model, sample):
    labellers = new_labeller(), new_labeller()
    for event in sample[:25]:
        await store(database, event)
        await asyncio.gather(*(labeller.step() for labeller in labellers))
    assert groups(await settle(database, labellers[0])) == groups(model.label(e.message for e in sample[:25]))


@on_both
async def test_a_message_that_breaks_the_model_is_set_aside_and_its_channel_carries_on(
    database, new_labeller, model, sample, monkeypatch, caplog
):
    secret = "confidential"

    def encode(texts, real=model.encoder.start):
        return int(secret) if secret in texts else real(texts)

    monkeypatch.setattr(model.encoder, "start", encode)
    events, counted = list(sample[:12]), metrics.SET_ASIDE._value.get()
    events[5] = replace(events[5], message=replace(events[5].message, text="confidential"))
    await store(database, *events)
    labels = await settle(database, new_labeller())
    assert [label.confidence > 0 for label in labels] == [number != 5 for number in range(12)]
    assert metrics.SET_ASIDE._value.get() == counted + 1
    assert "Set aside" in caplog.text
    assert "confidential" not in caplog.text


async def test_a_broken_model_gets_no_message_set_aside(database, new_labeller, model, monkeypatch):
    await store(database, posted(1))
    with monkeypatch.context() as broken:
        broken.setattr(model.encoder, "start", lambda texts: 1 / 0)
        await new_labeller().step()
    assert (await settle(database, new_labeller()))[0].confidence > 0


@on_both
@pytest.mark.parametrize("error", [torch.OutOfMemoryError(), RuntimeError("MPS backend out of memory")])
async def test_a_gpu_that_runs_out_of_memory_is_left_for_the_cpu(
    database, new_labeller, model, monkeypatch, error
):
    class FullGpu:
        device, encoder, version = torch.device("cuda"), model.encoder, model.version

        def stream(self):
            raise error

    monkeypatch.setattr(models, "load_model", lambda chosen: model if chosen.device == "cpu" else FullGpu())
    await store(database, posted(1))
    labeller = new_labeller()
    while await labeller.step():
        pass
    assert all(await stored_labels(database))


@on_both
async def test_a_flooded_channel_does_not_starve_the_rest(database, new_labeller, sample, monkeypatch):
    monkeypatch.setattr(reader, "_BATCH", 80)
    await store(database, *sample, posted(1))
    await new_labeller().step()
    *flood, quiet = sorted(await stored(database), key=lambda pair: pair[0].channel == CHANNEL)
    assert quiet[1]
    assert not flood[-1][1]


@pytest.mark.parametrize("flood", ["alerts", "thread"])
async def test_an_answer_finds_its_question_across_a_flood_and_a_restart(database, new_labeller, flood):
    noise = [
        posted(n, "monitor", "Check passed", 2 + n / 100)
        if flood == "alerts"
        else posted(n, f"fan{n % 40}", "Congratulations!", 2 + n / 100, thread="2")
        for n in range(3, 900)
    ]
    await store(database, posted(1), posted(2, "cy", "We have shipped the new website today."), *noise)
    await settle(database, new_labeller())
    await store(database, posted(900, "bo", "ada: to pin the package, write == and the version", 180))
    first, *_, last = await settle(database, new_labeller())
    assert last.conversation == first.conversation


@on_both
async def test_another_encoder_never_gets_the_old_vectors(
    database, new_labeller, model, sample, encoded, monkeypatch
):
    await store(database, *sample[:9])
    await settle(database, new_labeller())
    encoded.clear()
    monkeypatch.setattr(model.encoder, "version", "another")
    await store(database, sample[9])
    await settle(database, new_labeller())
    assert len(encoded) == sum(not event.message.system for event in sample[:10])


@pytest.mark.postgres
@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
async def test_a_channel_has_one_labeller_until_that_one_is_gone(database, new_labeller):
    first, second = new_labeller(), new_labeller()
    await store(database, posted(1))
    assert await first.step()
    await store(database, posted(2))
    assert not await second.step()
    first.close()
    await eventually(second.step)
    assert all(await stored_labels(database))
