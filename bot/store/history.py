"""Conversations as people see them: corrections beat native threads, which beat the model."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime
from functools import cache
from typing import Any, Literal, NamedTuple

from sqlalchemy import Connection, Row, Select, and_, bindparam, exists, func, select, union

from bot.conversations.entries import Entry, Ruling
from bot.events import Posted, Reaction
from bot.store.directory import Channel
from bot.store.rows import HERE, IN_ORDER, LABELLED, NEWEST_FIRST, label_of, message_of, place
from bot.store.tables import (
    Stage,
    channels,
    conversations,
    corrections,
    deletions,
    labels,
    messages,
    reactions,
    rulings,
)
from disentangle import Label, Status

_BATCH = 2000
_LONG_AGO, _FAR_AHEAD = datetime(1970, 1, 1, tzinfo=UTC), datetime(9999, 1, 1, tzinfo=UTC)
_NO_LIMIT = 2**31 - 1
_SHORTEST_KEY = 4

_root, _root_label, _root_correction = messages.alias(), labels.alias(), corrections.alias()
_HOME = func.coalesce(
    corrections.c.conversation_id,
    _root_correction.c.conversation_id,
    _root_label.c.conversation_id,
    labels.c.conversation_id,
)
_PLACED = (
    LABELLED.outerjoin(
        _root, and_(_root.c.channel_id == bindparam("channel"), _root.c.external_id == messages.c.thread)
    )
    .outerjoin(_root_correction, _root_correction.c.message_id == _root.c.id)
    .outerjoin(_root_label, _root_label.c.message_id == _root.c.id)
    .outerjoin(conversations, conversations.c.id == _HOME)
    .add_columns(conversations.c.key)
)
_REACTIONS = (
    select(*reactions.c["message", "name", "author"])
    .where(reactions.c.channel_id == bindparam("channel"), reactions.c.present)
    .where(reactions.c.message.in_(bindparam("ids", expanding=True)))
)


class Period(NamedTuple):
    sent_since: datetime = _LONG_AGO
    stored_since: datetime = _LONG_AGO
    stored_before: datetime = _FAR_AHEAD
    latest: int = _NO_LIMIT
    """How many of its messages count at most, from the newest."""
    author: str | None = None


def everything(connection: Connection, channel: Channel) -> Iterator[tuple[Posted, Label | None]]:
    query = _PLACED.where(HERE).order_by(*IN_ORDER).execution_options(yield_per=_BATCH)
    for rows in connection.execute(query, place(channel)).partitions():
        yield from zip(_events(connection, channel, rows), map(label_of, rows), strict=True)


def entries_in(connection: Connection, channel: Channel, period: Period) -> list[Entry]:
    """The whole of each conversation that has a message in the period, as it stood at the period's end."""
    return _entries(connection, channel, "author" if period.author else "period", period._asdict())


def entries_around(connection: Connection, channel: Channel, ids: Collection[str]) -> list[Entry]:
    """The whole of each conversation that holds one of these messages."""
    return _entries(connection, channel, "ids", Period()._asdict() | {"ids": list(ids)})


def entries_keyed(connection: Connection, channel: Channel, start: str) -> list[Entry]:
    """The whole of each conversation whose key starts so."""
    if len(start) < _SHORTEST_KEY or not start.isalnum():
        return []
    return _entries(connection, channel, "key", Period()._asdict() | {"key": f"{start.lower()}%"})


def count_unlabelled(connection: Connection, among: Collection[Channel]) -> int:
    waiting = messages.c.stage == Stage.NEW, messages.c.channel_id.in_([channel.id for channel in among])
    return connection.execute(select(func.count()).where(*waiting)).scalar_one()


def active_since(connection: Connection, among: Sequence[Channel], period: Period) -> list[Channel]:
    """Those with a message in the period, the most recently active first."""
    recent = messages.c.sent_at >= period.sent_since, messages.c.channel_id == channels.c.id
    theirs = [messages.c.author == period.author] if period.author else []
    last = select(func.max(messages.c.sent_at)).where(*recent).scalar_subquery()
    by_id = {channel.id: channel for channel in among}
    query = select(channels.c.id).where(channels.c.id.in_(by_id), exists().where(*recent, *theirs))
    return [by_id[each] for each in connection.scalars(query.order_by(last.desc()))]


def ids_near(connection: Connection, channel: Channel, time: datetime, count: int) -> list[str]:
    """That many messages on each side."""
    spoken = select(messages.c.external_id).filter_by(channel_id=channel.id, system=False).limit(count)
    before = spoken.where(messages.c.sent_at < time).order_by(*NEWEST_FIRST)
    after = spoken.where(messages.c.sent_at >= time).order_by(*IN_ORDER)
    return [*connection.scalars(before), *connection.scalars(after)]


def deleted_ids(connection: Connection, channel: Channel) -> list[str]:
    return list(connection.scalars(select(deletions.c.external_id).filter_by(channel_id=channel.id)))


def message_edited_by(connection: Connection, channel: Channel, edit_id: str) -> str | None:
    edited = select(messages.c.external_id).filter_by(edit_id=edit_id, channel_id=channel.id)
    return next(iter(connection.scalars(edited)), None)


_Choice = Literal["period", "author", "ids", "key"]


def _entries(
    connection: Connection, channel: Channel, choice: _Choice, values: dict[str, Any]
) -> list[Entry]:
    rows = connection.execute(_whole_conversations(choice), place(channel, **values))
    ordered = sorted((row for row in rows if row.intent), key=lambda row: (row.sent_at, row.id))
    return [
        Entry(
            event, label, row.placed_by, row.status and Ruling(Status(row.status), row.ruled_by, row.made_at)
        )
        for row, event in zip(ordered, _events(connection, channel, ordered), strict=True)
        if (label := label_of(row))
    ]


def _events(connection: Connection, channel: Channel, rows: Sequence[Row[Any]]) -> Iterator[Posted]:
    for start in range(0, len(rows), _BATCH):
        batch, given = rows[start : start + _BATCH], defaultdict(list)
        ids = [row.external_id for row in batch]
        for message, name, author in connection.execute(_REACTIONS, place(channel, ids=ids)):
            given[message].append(Reaction(name, author))
        for row in batch:
            reacted = tuple(sorted(given.get(row.external_id, ())))
            yield Posted(
                channel.key, message_of(row), row.edited_at, row.from_bot, reacted, channel.name, channel.url
            )


@cache
def _whole_conversations(choice: _Choice) -> Select[Any]:
    homes = select(_homes(choice).cte().c.id)
    # A condition on `_HOME` alone can use no index, so this narrows the search first.
    direct = union(
        *(
            select(table.c.message_id).where(table.c.conversation_id.in_(homes))
            for table in (labels, corrections)
        )
    ).cte()
    root, reply = messages.alias(), messages.alias()
    roots = select(root.c.external_id).where(root.c.id.in_(select(direct)))
    replies = select(reply.c.id).where(reply.c.channel_id == bindparam("channel"), reply.c.thread.in_(roots))
    return (
        _PLACED.outerjoin(rulings, rulings.c.message_id == messages.c.id)
        .add_columns(rulings.c.status, rulings.c.author.label("ruled_by"), rulings.c.made_at)
        .where(messages.c.id.in_(union(select(direct), replies)), _HOME.in_(homes))
        .where(messages.c.stored_at < bindparam("stored_before"))
    )


def _homes(choice: _Choice) -> Select[Any]:
    if choice == "key":
        here = conversations.c.channel_id == bindparam("channel")
        return select(conversations.c.id).where(here, conversations.c.key.like(bindparam("key")))
    homes = _PLACED.with_only_columns(_HOME.label("id")).where(HERE)
    if choice == "ids":
        return homes.where(messages.c.external_id.in_(bindparam("ids", expanding=True)))
    if choice == "author":
        homes = homes.where(messages.c.author == bindparam("author"))
    return (
        homes.where(~messages.c.system, messages.c.sent_at >= bindparam("sent_since"))
        .where(
            messages.c.stored_at >= bindparam("stored_since"),
            messages.c.stored_at < bindparam("stored_before"),
        )
        .order_by(*NEWEST_FIRST)
        .limit(bindparam("latest"))
    )
