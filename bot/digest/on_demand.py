"""Digests that the command line asks for."""

from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import replace
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path

from tqdm import tqdm

from bot.adapters import Core, adapters_for
from bot.conversations.conversation import conversations_of
from bot.conversations.quoting import Names
from bot.conversations.written import Writer
from bot.digest.content import Digest
from bot.digest.posting import Publisher, Result, report
from bot.errors import UnbraidError
from bot.files.channels import channels_in, labelled
from bot.files.sources import read_events
from bot.models import load_models
from bot.settings import Settings
from bot.store import scans
from bot.store.database import Database
from bot.store.directory import among, channels_where
from bot.store.history import Period, count_unlabelled

MOST_WRITTEN = 50
"""Generated summaries for one channel."""


async def of_file(
    settings: Settings, file: Path, wanted: Sequence[str], since: datetime | None
) -> list[Digest]:
    channels = channels_in(read_events(file, wanted, settings.digest.timezone))
    models, now, digests = load_models(settings.model, channels), datetime.now(UTC), []
    for key, entries in groupby(labelled(channels, models), lambda entry: entry.event.channel):
        events = channels[key]
        names = {user: name for event in events for user, name in event.mentioned}
        names |= {event.message.user: event.message.user_name for event in events if event.message.user_name}
        found = conversations_of(entries, Names(names), models.of(key).judge)
        recent = (each for each in found if since is None or each.last_active >= since)
        digests.append(
            await _written(
                Digest.of(key, events[-1].channel_name, recent, now), Writer(settings.summary, None)
            )
        )
    return digests


async def of_store(
    settings: Settings, database: Database, wanted: Sequence[str], since: datetime | None
) -> list[Digest]:
    """Labels any backlog first."""
    core, period, digests = Core.of(settings, database), Period(since) if since else Period(), []
    channels = among(await database.read(channels_where), wanted)
    backlog = await database.read(count_unlabelled, channels)
    with tqdm(None, "Labelling", backlog, leave=False, unit=" messages", disable=None, delay=1) as progress:
        for channel in channels:
            await core.labeller.catch_up(channel, progress.update)
            found = await database.read(core.archive.during, [channel], period)
            digest = Digest.of(channel.key, channel.name, found, datetime.now(UTC))
            digest = replace(digest, gaps=await database.read(scans.gaps, [channel], period.sent_since))
            digests.append(await _written(digest, Writer(settings.summary, database)))
    return digests


async def post(settings: Settings, database: Database, wanted: Sequence[str]) -> str:
    """Returns what happened. One platform's failure does not hold up the other."""
    core, results, failures = Core.of(settings, database), [], []
    chosen = {channel.id for channel in among(await database.read(channels_where), wanted)}
    for adapter in adapters_for(core):
        async with aclosing(adapter):
            try:
                await adapter.sign_in()
            except UnbraidError as error:
                failures.append(str(error))
                continue
            await adapter.look_up_names()
            publisher = Publisher(
                database, settings, core.archive, adapter.destination, core.labeller.catch_up
            )
            results += [
                await publisher.publish(each) for each in await publisher.channels() if each.id in chosen
            ]
            await publisher.mend()
    if failures or Result.FAILED in results:
        raise UnbraidError(" ".join([*failures, *[report(results)] * bool(results)]))
    return report(results)


async def _written(digest: Digest, writer: Writer) -> Digest:
    return replace(digest, written=await writer.write(digest.cut_to(MOST_WRITTEN).shown))
