"""Conversations as people see them: corrections beat native threads, which beat the model."""

from collections.abc import AsyncIterator
from datetime import UTC, datetime
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, and_, func, literal, select, union
from sqlalchemy.ext.asyncio import AsyncConnection

from bot.conversations.conversation import Conversation, conversations_of
from bot.conversations.entries import Entry
from bot.events import Posted, people_in
from bot.store.database import replacing
from bot.store.directory import Channel, names_of
from bot.store.rows import IN_ORDER, NEWEST_FIRST, event_of, label_of, messages_of
from bot.store.tables import Stage, UtcTime, conversations, corrections, labels, messages
from disentangle import Label

_root, _root_label, _root_correction = messages.alias(), labels.alias(), corrections.alias()
_HOME = func.coalesce(
    corrections.c.conversation_id,
    _root_correction.c.conversation_id,
    _root_label.c.conversation_id,
    labels.c.conversation_id,
)


class Period(NamedTuple):
    sent_since: datetime | None = None
    stored_since: datetime | None = None
    stored_before: datetime | None = None


async def everything(
    connection: AsyncConnection, channel: Channel
) -> AsyncIterator[tuple[Posted, Label | None]]:
    rows = await connection.stream(_placed(channel).order_by(*IN_ORDER))
    async for batch in rows.partitions(2000):
        for row in batch:
            yield event_of(row, channel), label_of(row)


async def conversations_in(
    connection: AsyncConnection, channel: Channel, period: Period
) -> list[Conversation]:
    """The whole of each conversation that has a message in the period."""
    active = _placed(channel)
    if period.sent_since:
        active = active.where(messages.c.sent_at >= period.sent_since)
    if period.stored_since:
        active = active.where(messages.c.stored_at >= period.stored_since)
    if period.stored_before:
        active = active.where(messages.c.stored_at < period.stored_before)
    return await _conversations(connection, channel, active)


async def latest_conversations(
    connection: AsyncConnection, channel: Channel, count: int
) -> list[Conversation]:
    """The whole of each conversation that has one of the last `count` messages."""
    latest = _placed(channel).where(~messages.c.system).order_by(*NEWEST_FIRST).limit(count)
    return await _conversations(connection, channel, latest)


async def count_unlabelled(connection: AsyncConnection, channel: Channel) -> int:
    waiting = select(func.count()).where(messages.c.stage == Stage.NEW, messages.c.channel_id == channel.id)
    return (await connection.execute(waiting)).scalar_one()


async def move_message(
    connection: AsyncConnection, channel: Channel, message: str, to: str, author: str
) -> bool:
    """Record a person's correction. A native thread follows its first message. False if either is unknown."""
    now = literal(datetime.now(UTC), UtcTime)
    found = (
        select(messages.c.id, conversations.c.id, literal(author), now)
        .join_from(messages, conversations, conversations.c.channel_id == messages.c.channel_id)
        .where(
            messages.c.channel_id == channel.id, messages.c.external_id == message, conversations.c.key == to
        )
    )
    moved = await connection.execute(replacing(corrections).from_select(corrections.c.keys(), found))
    return moved.rowcount > 0


def _placed(channel: Channel, chosen: ColumnElement[bool] | None = None) -> Select[Any]:
    is_root = and_(_root.c.channel_id == channel.id, _root.c.external_id == messages.c.thread)
    return (
        messages_of(channel, chosen)
        .outerjoin(corrections, corrections.c.message_id == messages.c.id)
        .outerjoin(_root, is_root)
        .outerjoin(_root_correction, _root_correction.c.message_id == _root.c.id)
        .outerjoin(_root_label, _root_label.c.message_id == _root.c.id)
        .outerjoin(conversations, conversations.c.id == _HOME)
        .add_columns(conversations.c.key)
    )


async def _conversations(
    connection: AsyncConnection, channel: Channel, active: Select[Any]
) -> list[Conversation]:
    homes = select(active.with_only_columns(_HOME.label("id")).cte().c.id)
    rows = await connection.execute(_placed(channel, _may_be_in(homes, channel)).where(_HOME.in_(homes)))
    ordered = sorted(rows, key=lambda row: (row.sent_at, row.id))
    entries = [Entry(event_of(row, channel), label) for row in ordered if (label := label_of(row))]
    users = {user for entry in entries for user in people_in(entry.message)}
    return conversations_of(entries, await names_of(connection, channel.key, users))


def _may_be_in(homes: Select[Any], channel: Channel) -> ColumnElement[bool]:
    """Narrows the search through indexes, which a condition on `_HOME` alone cannot use."""
    direct = union(
        *(
            select(table.c.message_id).where(table.c.conversation_id.in_(homes))
            for table in (labels, corrections)
        )
    ).cte()
    root, reply = messages.alias(), messages.alias()
    roots = select(root.c.external_id).where(root.c.id.in_(select(direct)))
    replies = select(reply.c.id).where(reply.c.channel_id == channel.id, reply.c.thread.in_(roots))
    return messages.c.id.in_(union(select(direct), replies))
