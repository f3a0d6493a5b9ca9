"""The record of digests: a row for a channel and day is claimed before anything is posted."""

from collections.abc import Iterable
from datetime import UTC, date, datetime
from typing import NamedTuple

from sqlalchemy import Connection, delete, select, update

from bot.events import Posted
from bot.store.database import add_new
from bot.store.directory import Channel, ensure_channel, find_channel
from bot.store.tables import digests, messages, quotations

_BATCH = 2000


class Claim(NamedTuple):
    day: date
    covers_until: datetime
    claimed_at: datetime
    post_id: str | None = None


class Shown(NamedTuple):
    event: Posted
    verbatim: bool


class Outdated(NamedTuple):
    channel_id: int
    claim: Claim
    erasures: int


_CLAIMS = select(*digests.c[Claim._fields])


def cut_off(connection: Connection, among: Iterable[Channel]) -> datetime:
    """A time such that every message stored before it has been committed."""
    for key in sorted(channel.key for channel in among):
        ensure_channel(connection, key)
    return datetime.now(UTC)


def last_claim(connection: Connection, channel: Channel, *, before: date = date.max) -> Claim | None:
    earlier = _CLAIMS.filter_by(channel_id=channel.id).where(digests.c.day < before)
    row = connection.execute(earlier.order_by(digests.c.day.desc()).limit(1)).first()
    return Claim(*row) if row else None


def take(
    connection: Connection, channel: Channel, claim: Claim, shown: list[Shown], *, after: Claim | None
) -> bool:
    """False if someone else has claimed a day since `after`."""
    ensure_channel(connection, channel.key)
    if last_claim(connection, channel) != after:
        return False
    add_new(connection, digests, [{"channel_id": channel.id, **claim._asdict()}])
    note_shown(connection, channel, claim, shown)
    return True


def note_shown(connection: Connection, channel: Channel, claim: Claim, shown: list[Shown]) -> None:
    """If one of the messages has changed since it was read, the digest is marked for mending."""
    post, rows = {"channel_id": channel.id, "day": claim.day}, []
    for key in {each.event.channel for each in shown}:
        source = find_channel(connection, key)
        own = {each.event.message.id: each for each in shown if each.event.channel == key}
        stored = select(*messages.c["id", "external_id", "text"]).filter_by(channel_id=source and source.id)
        for start in range(0, len(own), _BATCH):
            batch = stored.where(messages.c.external_id.in_(list(own)[start : start + _BATCH]))
            rows += [
                post | {"message_id": row.id, "verbatim": own[row.external_id].verbatim}
                for row in connection.execute(batch.with_for_update(read=True))
                if row.text == own[row.external_id].event.message.text
            ]
    connection.execute(delete(quotations).filter_by(**post))
    add_new(connection, quotations, rows)
    if len(rows) < len(shown):
        connection.execute(update(digests).filter_by(**post).values(outdated=digests.c.outdated + 1))


def confirm(connection: Connection, channel: Channel, claim: Claim, post_id: str) -> None:
    connection.execute(
        update(digests).filter_by(channel_id=channel.id, day=claim.day).values(post_id=post_id)
    )


def release(connection: Connection, channel: Channel, claim: Claim) -> None:
    connection.execute(delete(digests).filter_by(channel_id=channel.id, **claim._asdict()))


def outdated(connection: Connection) -> list[Outdated]:
    posted = _CLAIMS.add_columns(digests.c.channel_id, digests.c.outdated).where(
        digests.c.post_id.is_not(None)
    )
    rows = connection.execute(posted.where(digests.c.outdated > 0))
    return [Outdated(row.channel_id, Claim(*row[:-2]), row.outdated) for row in rows]


def mended(
    connection: Connection, channel: Channel, post: Outdated, post_id: str, shown: list[Shown]
) -> None:
    """Erasures that came in the meantime leave it outdated."""
    that = update(digests).filter_by(channel_id=channel.id, day=post.claim.day)
    connection.execute(that.values(post_id=post_id))
    connection.execute(that.filter_by(outdated=post.erasures).values(outdated=0))
    note_shown(connection, channel, post.claim, shown)
