"""Writes events. Any order and repetition of the same events ends in the same messages."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime

from sqlalchemy import case, delete, exists, or_, select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from bot.events import Deleted, Posted, people_in
from bot.store.database import upsert
from bot.store.directory import ensure_channel, note_people
from bot.store.tables import Stage, deletions, messages, vectors

BATCH = 2000
"""The most messages to give `store_messages` at once."""


async def store_messages(connection: AsyncConnection, events: Sequence[Posted]) -> int:
    """Returns how many messages were new."""
    by_channel = defaultdict(list)
    for event in events:
        by_channel[event.channel].append(event)
    added = 0
    for key, group in by_channel.items():
        channel = await ensure_channel(connection, key, group[-1].channel_name)
        added += await _store_in(connection, channel.id, group)
    return added


async def store_deletion(connection: AsyncConnection, event: Deleted) -> None:
    """Remembers the id, so that a late delivery of the message cannot bring it back."""
    channel = await ensure_channel(connection, event.channel)
    row = {"channel_id": channel.id, "external_id": event.id, "deleted_at": datetime.now(UTC)}
    await connection.execute(upsert(deletions).values(row).on_conflict_do_nothing())
    await connection.execute(delete(messages).filter_by(channel_id=channel.id, external_id=event.id))


async def _store_in(connection: AsyncConnection, channel_id: int, events: list[Posted]) -> int:
    ids = deletions.c.external_id
    wanted = ids.in_([event.message.id for event in events])
    gone = set(await connection.scalars(select(ids).where(deletions.c.channel_id == channel_id, wanted)))
    events = [event for event in events if event.message.id not in gone]
    if not events:
        return 0
    shared = {"channel_id": channel_id, "stored_at": datetime.now(UTC), "stage": Stage.NEW}
    insert = upsert(messages).on_conflict_do_nothing().returning(messages.c.external_id)
    added = set(await connection.scalars(insert, [shared | _row(event) for event in events]))
    names: dict[str, str | None] = {}
    for event in events:
        if event.edited_at:
            await _edit(connection, channel_id, event)
        for user in people_in(event.message):
            names.setdefault(user, None)
        if event.message.user_name:
            names[event.message.user] = event.message.user_name
    await note_people(connection, events[0].channel, names)
    if threads := {e.message.thread for e in events if e.message.id in added and e.message.replies_in_thread}:
        await _thaw_roots(connection, channel_id, threads)
    return len(added)


def _row(event: Posted) -> dict[str, object]:
    message = event.message
    return {
        "external_id": message.id,
        "sent_at": message.time,
        "edited_at": event.edited_at,
        "author": message.user,
        "text": message.text,
        "thread": message.thread,
        "reply_to": message.reply_to,
        "system": message.system,
        "from_bot": event.from_bot,
        "reactions": event.reactions,
    }


async def _edit(connection: AsyncConnection, channel_id: int, event: Posted) -> None:
    newer = or_(messages.c.edited_at.is_(None), messages.c.edited_at < event.edited_at)
    outdated = (messages.c.channel_id == channel_id, messages.c.external_id == event.message.id, newer)
    reworded = messages.c.text != event.message.text
    await connection.execute(
        delete(vectors).where(vectors.c.message_id.in_(select(messages.c.id).where(*outdated, reworded)))
    )
    stage = case((reworded & (messages.c.stage > Stage.LIVE), Stage.LIVE), else_=messages.c.stage)
    await connection.execute(
        update(messages)
        .where(*outdated)
        .values(text=event.message.text, edited_at=event.edited_at, stage=stage)
    )


async def _thaw_roots(connection: AsyncConnection, channel_id: int, threads: set[str | None]) -> None:
    """A message that gets its first reply after its label froze may need a conversation of its own."""
    reply = messages.alias()
    labelled_reply = exists().where(
        reply.c.channel_id == channel_id, reply.c.thread == messages.c.external_id, reply.c.stage != Stage.NEW
    )
    await connection.execute(
        update(messages)
        .where(messages.c.channel_id == channel_id, messages.c.external_id.in_(threads), ~labelled_reply)
        .values(stage=case((messages.c.stage == Stage.FROZEN, Stage.LIVE), else_=messages.c.stage))
    )
