"""The stretches of history that are still to be read. They are kept, so that a restart loses no progress."""

from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from enum import IntEnum
from typing import NamedTuple

from sqlalchemy import Connection, delete, func, insert, select, update

from bot.store.directory import Channel, Standing, within
from bot.store.tables import channels, messages, reactions, scans, workspaces

DEAF_AFTER = timedelta(minutes=2)
"""A bot that has not noted for this long that it is listening has missed events."""


class Purpose(IntEnum):
    """In the order that they are read in."""

    OUTAGE = 0
    """The bot was not listening."""
    AFTERMATH = 1
    """The days before an outage, for threads that got replies during it."""
    HISTORY = 2
    """From before it joined, or replies that it is known to lack."""
    REVIEW = 3
    """For edits and deletions of what is stored."""
    LOST = 4
    """An outage that cannot be read."""


class Scan(NamedTuple):
    id: int
    channel_id: int
    thread: str | None
    oldest: datetime
    latest: datetime
    planned_at: datetime
    purpose: int


class Gap(NamedTuple):
    start: datetime
    end: datetime


class Replies(NamedTuple):
    number: int
    latest: datetime


def plan(
    connection: Connection, channel: Channel, purpose: Purpose, span: Gap, thread: str | None = None
) -> None:
    """One that is under way is left to finish, so that frequent reconnects cannot starve its far end."""
    oldest = max(span.start, channel.forgotten_at or span.start)
    if oldest >= span.end:
        return
    same = {"channel_id": channel.id, "thread": thread, "purpose": purpose}
    values = {"oldest": oldest, "latest": span.end, "planned_at": datetime.now(UTC)}
    second = connection.execute(
        select(scans).filter_by(**same).order_by(scans.c.id).offset(1).limit(1)
    ).first()
    if second:
        values["oldest"] = min(oldest, second.oldest)
    connection.execute(
        (update(scans).filter_by(id=second.id) if second else insert(scans).values(same)).values(values)
    )


def next_scan(connection: Connection, platform: str, workspace: str, *, threads: bool) -> Scan | None:
    kind = scans.c.thread.is_not(None) if threads else scans.c.thread.is_(None)
    waiting = select(scans).join(channels).where(within(channels, platform, workspace), kind)
    first = waiting.where(scans.c.purpose != Purpose.LOST).order_by(scans.c.purpose, scans.c.id).limit(1)
    row = connection.execute(first).first()
    return Scan(*row) if row else None


def scans_for(connection: Connection, platform: str, purpose: Purpose) -> list[Scan]:
    rows = connection.execute(
        select(scans).join(channels).where(channels.c.platform == platform, scans.c.purpose == purpose)
    )
    return [Scan(*row) for row in rows]


def narrow(connection: Connection, scan: Scan, rest: Gap | None) -> bool:
    """Note what is left of it. False if it has been called off."""
    change = update(scans).values(oldest=rest.start, latest=rest.end) if rest else delete(scans)
    return connection.execute(change.filter_by(id=scan.id)).rowcount > 0


def give_up(connection: Connection, scan: Scan) -> None:
    if scan.purpose == Purpose.OUTAGE:
        connection.execute(update(scans).filter_by(id=scan.id).values(purpose=Purpose.LOST))
    else:
        narrow(connection, scan, None)


def gaps(connection: Connection, among: Collection[Channel], since: datetime) -> list[Gap]:
    """Outages that go on or are still being read, and those found to be lost since then."""
    ids, now = [channel.id for channel in among], datetime.now(UTC)
    lost = (scans.c.purpose == Purpose.LOST) & (scans.c.planned_at >= since)
    unread = select(scans).where(scans.c.channel_id.in_(ids), lost | (scans.c.purpose <= Purpose.AFTERMATH))
    unheard = (
        select(workspaces.c.heard_at)
        .join(channels, within(channels, workspaces.c.platform, workspaces.c.workspace))
        .where(
            channels.c.id.in_(ids),
            channels.c.standing == Standing.JOINED,
            workspaces.c.heard_at < now - DEAF_AFTER,
        )
    )
    return [Gap(heard_at, now) for heard_at in connection.scalars(unheard)] + [
        Gap(row.latest, row.planned_at) if row.purpose == Purpose.AFTERMATH else Gap(row.oldest, row.latest)
        for row in connection.execute(unread)
    ]


def drop_unlisted_reactions(connection: Connection, scan: Scan, ids: Collection[str]) -> None:
    """History has just listed every reaction to these messages, and those were stored as of its planning."""
    older = (
        update(reactions)
        .filter_by(channel_id=scan.channel_id)
        .where(reactions.c.changed_at < scan.planned_at)
    )
    connection.execute(
        older.where(reactions.c.message.in_(ids)).values(present=False, changed_at=scan.planned_at)
    )


def stored_before(connection: Connection, scan: Scan, span: Gap) -> list[str]:
    """The messages in its thread, or in none, that this span of history holds unless they were deleted."""
    here = select(messages.c.external_id).filter_by(channel_id=scan.channel_id, thread=scan.thread)
    inside = (
        messages.c.sent_at > span.start,
        messages.c.sent_at < span.end,
        messages.c.external_id != (scan.thread or ""),
    )
    return list(connection.scalars(here.where(*inside, messages.c.stored_at < scan.planned_at)))


def stored_replies(connection: Connection, channel: Channel, threads: Collection[str]) -> dict[str, Replies]:
    counts = select(messages.c.thread, func.count(), func.max(messages.c.sent_at)).filter_by(
        channel_id=channel.id
    )
    rows = connection.execute(counts.where(messages.c.thread.in_(threads)).group_by(messages.c.thread))
    return {thread: Replies(number, latest) for thread, number, latest in rows}


def threads_since(connection: Connection, channel: Channel, since: datetime) -> list[str]:
    """Those with a stored reply since then."""
    replied = select(messages.c.thread).filter_by(channel_id=channel.id).where(messages.c.sent_at >= since)
    return list(connection.scalars(replied.where(messages.c.thread.is_not(None)).distinct()))
