import asyncio
from dataclasses import replace
from datetime import timedelta

import pytest
from sqlalchemy import select

from bot import labeller as labeller_module
from bot.events import Deleted
from bot.labeller import CONTEXT, UNFROZEN
from bot.store import tables
from disentangle.stream import Stream
from tests.helpers import channels, groups, posted, repeated, store, stored_labels


@pytest.fixture
def reads(monkeypatch):
    """How many messages each call of the model took in."""
    sizes, read = [], Stream.read
    monkeypatch.setattr(
        Stream, "read", lambda self, records, **how: sizes.append(len(records)) or read(self, records, **how)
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
    async with database.reading() as connection:
        assert set(await connection.scalars(select(tables.labels.c.model))) == {model.version}


async def test_a_new_message_never_reruns_a_long_channel(database, new_labeller, sample, reads):
    *backlog, first, second = repeated(sample, 6)
    await store(database, *backlog)
    before = await settle(database, new_labeller())
    reads.clear()
    restarted = new_labeller()
    for event in (first, second):
        await store(database, event)
        await restarted.step()
    assert reads == [CONTEXT + UNFROZEN + 1, 1]
    assert (await stored_labels(database))[: len(before) - UNFROZEN] == before[:-UNFROZEN]


async def test_a_backlog_is_settled_in_batches_as_a_file_would_be(
    database, new_labeller, model, sample, monkeypatch
):
    monkeypatch.setattr(labeller_module, "_BATCH", 170)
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
    monkeypatch.setattr(labeller_module, "SETTLE_AFTER_SECONDS", 0)
    assert await labeller.step()
    assert not await labeller.step()
    settled = await stored_labels(database)
    assert settled != live
    assert groups(settled) == groups(model.label(event.message for event in sample[:30]))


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


async def test_two_labellers_do_not_overwrite_each_other(database, new_labeller, model, sample):
    labellers = new_labeller(), new_labeller()
    for event in sample[:25]:
        await store(database, event)
        await asyncio.gather(*(labeller.step() for labeller in labellers))
    assert groups(await settle(database, labellers[0])) == groups(model.label(e.message for e in sample[:25]))


async def test_a_failing_channel_leaves_the_others_alone_and_its_text_out_of_the_log(
    database, new_labeller, model, monkeypatch, caplog
):
    def encode(texts, real=model.encoder.encode):
        return real(texts) if "pin" in texts[0] else int(texts[0])

    monkeypatch.setattr(model.encoder, "encode", encode)
    broken = posted(1, text="confidential")
    await store(database, replace(broken, channel=broken.channel._replace(id="C2")), posted(1))
    await new_labeller().step()
    assert [label is not None for label in await stored_labels(database)] == [False, True]
    assert "Could not label C2" in caplog.text
    assert "confidential" not in caplog.text
