"""Decides what a channel's posted digest covers."""

import logging
from dataclasses import replace
from datetime import datetime, timedelta

from sqlalchemy import Connection

from bot.conversations.archive import Archive
from bot.digest.content import ONE_SCREEN, Digest
from bot.digest.destination import Destination
from bot.settings import DigestSettings
from bot.store import scans
from bot.store.database import Database
from bot.store.digests import Claim, Shown
from bot.store.directory import Audience, Channel, Standing, channels_of, channels_with_ids
from bot.store.history import Period
from disentangle import Status

log = logging.getLogger(__name__)

CARRIED_OVER = timedelta(days=3)

_DAY = timedelta(hours=24)


def compose(
    connection: Connection, archive: Archive, sources: list[Channel], last: Claim | None, until: datetime
) -> Digest:
    """Everything since the `last` digest, for the first of `sources`. Without news, it shows nothing."""
    if last:
        # Going by when it was stored takes in a late delivery; the day's limit keeps imported history out.
        period = Period(last.covers_until - _DAY, last.covers_until, until)
    else:
        period = Period(until - _DAY, stored_before=until)
    found = archive.during(connection, sources, period)
    if last and not all(each.minor for each in found):
        listed = {(each.channel, each.key) for each in found}
        found += [
            each
            for each in archive.during(connection, sources, Period(until - CARRIED_OVER, stored_before=until))
            if each.status is Status.OPEN
            and each.asked.message.time >= until - CARRIED_OVER
            and (each.channel, each.key) not in listed
        ]
    digest = Digest.of(sources[0].key, sources[0].name, found, until).cut_to(ONE_SCREEN)
    return replace(digest, gaps=scans.gaps(connection, sources, last.covers_until if last else until - _DAY))


def shown_in(digest: Digest) -> list[Shown]:
    shown = []
    for each in digest.shown:
        quoted = {quote.message.id for quote in (each.question, *each.quotes)}
        shown += [Shown(e.event, e.message.id in quoted or each in digest.written) for e in each.entries]
    return shown


async def sources_of(
    database: Database, destination: Destination, settings: DigestSettings, channel: Channel
) -> list[Channel]:
    """The channel, then those that are rolled up into it. Who can read what is asked afresh each time."""
    workspace = channel.key.workspace
    names = [
        name
        for rollup in settings.rollups
        if channel.is_called(rollup.into) and rollup.workspace in (None, workspace)
        for name in rollup.channels
    ]
    if not names:
        return [channel]
    if await destination.has_outsiders(channel.key):
        log.warning("No roll-up in %s: guests or people of another organisation read it.", channel.key.id)
        return [channel]
    neighbours = await database.read(channels_of, channel.key.platform, [workspace])
    named = [each for each in neighbours if each.id != channel.id and any(map(each.is_called, names))]
    for each in named:
        await destination.refresh(each.key)
    named = await database.read(channels_with_ids, [each.id for each in named])
    public = [each for each in named if each.audience == Audience.PUBLIC and each.standing == Standing.JOINED]
    if len(public) < len(names):
        log.warning(
            "The roll-up in %s leaves out channels that are not public, or that I am not in.", channel.key.id
        )
    return [channel, *public]
