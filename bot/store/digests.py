"""The record of digests: a row for a channel and day is claimed before anything is posted."""

from datetime import date, datetime
from typing import NamedTuple

from sqlalchemy import delete, select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from bot.store.database import upsert
from bot.store.directory import Channel
from bot.store.tables import digests


class Claim(NamedTuple):
    day: date
    covers_until: datetime
    claimed_at: datetime
    post_id: str | None = None


async def last_claim(connection: AsyncConnection, channel: Channel) -> Claim | None:
    latest = select(*digests.c[Claim._fields]).filter_by(channel_id=channel.id).order_by(digests.c.day.desc())
    row = (await connection.execute(latest.limit(1))).first()
    return Claim(*row) if row else None


async def take(connection: AsyncConnection, channel: Channel, claim: Claim, *, after: Claim | None) -> bool:
    """False if someone else has claimed this day, or another since `after`."""
    if await last_claim(connection, channel) != after:
        return False
    insert = upsert(digests).values(channel_id=channel.id, **claim._asdict())
    return (await connection.execute(insert.on_conflict_do_nothing())).rowcount > 0


async def confirm(connection: AsyncConnection, channel: Channel, claim: Claim, post_id: str) -> None:
    await connection.execute(
        update(digests).filter_by(channel_id=channel.id, day=claim.day).values(post_id=post_id)
    )


async def release(connection: AsyncConnection, channel: Channel, claim: Claim) -> None:
    await connection.execute(delete(digests).filter_by(channel_id=channel.id, **claim._asdict()))
