"""The labeller's queries for what awaits it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import numpy as np
from sqlalchemy import Connection, Select, and_, bindparam, exists, func, select, tuple_, update

from bot.store.directory import CHANNELS, Channel, channel_of
from bot.store.rows import HERE, IN_ORDER, LABELLED, NEWEST_FIRST, label_of, message_of, place
from bot.store.tables import Stage, UtcTime, channels, conversations, corrections, labels, messages, vectors
from disentangle.messages import VECTOR_TYPE, Record

Place = tuple[datetime, int]
"""A message's place in its channel's order."""

_SEARCHED_FOR_CONTEXT = 20_000
_CONTEXT_A_SOURCE = 96


@dataclass(frozen=True, slots=True)
class Stored:
    row_id: int
    stage: Stage
    record: Record
    stored_at: datetime
    set_aside: bool

    @property
    def place(self) -> Place:
        return self.record.message.time, self.row_id


_reply = messages.alias()
_RECORDS = (
    LABELLED.outerjoin(
        conversations,
        conversations.c.id == func.coalesce(corrections.c.conversation_id, labels.c.conversation_id),
    )
    .outerjoin(
        vectors, and_(vectors.c.message_id == messages.c.id, vectors.c.encoder == bindparam("encoder"))
    )
    .add_columns(
        conversations.c.key,
        vectors.c.vector,
        messages.c.stored_at,
        exists()
        .where(_reply.c.channel_id == bindparam("channel"), _reply.c.thread == messages.c.external_id)
        .label("opens_thread"),
    )
)
_IDS, _LIMIT = bindparam("ids", expanding=True), bindparam("limit")  # type: ignore[var-annotated]
_GIVEN_PLACE = tuple_(bindparam("time", type_=UtcTime), bindparam("row", type_=messages.c.id.type))
_STARTING_AT = _RECORDS.where(HERE, tuple_(*IN_ORDER) >= _GIVEN_PLACE).order_by(*IN_ORDER).limit(_LIMIT)
_GIVEN_END = tuple_(bindparam("end_time", type_=UtcTime), bindparam("end_row", type_=messages.c.id.type))
_BETWEEN = _STARTING_AT.where(tuple_(*IN_ORDER) != _GIVEN_PLACE, tuple_(*IN_ORDER) < _GIVEN_END)
_WITH_ROW_IDS = _RECORDS.where(messages.c.id.in_(_IDS))
_WITH_IDS = _RECORDS.where(HERE, messages.c.external_id.in_(_IDS))
_A_REPLY = _RECORDS.where(HERE, messages.c.thread == bindparam("thread"), labels.c.intent.is_not(None)).limit(
    1
)
_SOURCES = (
    select(*messages.c["id", "author", "thread", "system"])
    .where(HERE, tuple_(*IN_ORDER) < _GIVEN_PLACE)
    .order_by(*NEWEST_FIRST)
    .limit(_LIMIT)
)
_EARLIEST = select(*IN_ORDER).where(messages.c.stage == bindparam("stage"), HERE).order_by(*IN_ORDER).limit(1)
_WAITING = (
    select(messages.c.channel_id, func.count().label("waiting"))
    .where(messages.c.stage == bindparam("stage"))
    .group_by(messages.c.channel_id)
    .subquery()
)
_BACKLOGS = CHANNELS.join(_WAITING, _WAITING.c.channel_id == channels.c.id).add_columns(_WAITING.c.waiting)
_REVISION = select(channels.c.revision).where(channels.c.id == bindparam("channel"))
_ARRIVALS = (
    _RECORDS.where(messages.c.stage == Stage.NEW, HERE, _REVISION.scalar_subquery() == bindparam("seen"))
    .order_by(*IN_ORDER)
    .limit(_LIMIT)
)


def backlogs(connection: Connection, stage: Stage) -> dict[Channel, int]:
    """How many messages each channel has in that stage."""
    return {channel_of(row[:-1]): row[-1] for row in connection.execute(_BACKLOGS, {"stage": stage})}


def unlabelled(connection: Connection) -> tuple[int, datetime | None]:
    """How many messages have no label, and when the first of them was stored."""
    count, since = connection.execute(
        select(func.count(), func.min(messages.c.stored_at)).filter_by(stage=Stage.NEW)
    ).one()
    return count, since


def earliest(connection: Connection, channel: Channel, *stages: Stage) -> Place | None:
    """Where the channel's first message in one of these stages is."""
    # One query a stage, since only that reads the index in order.
    rows = (connection.execute(_EARLIEST, place(channel, stage=stage)).first() for stage in stages)
    return min(((row.sent_at, row.id) for row in rows if row), default=None)


def set_aside(connection: Connection, stored: Stored) -> None:
    connection.execute(update(messages).filter_by(id=stored.row_id).values(set_aside=True))


class Shelf:
    """One channel's messages, with the vectors that `encoder` made of them."""

    def __init__(self, connection: Connection, channel: Channel, encoder: str) -> None:
        self._connection = connection
        self._place = place(channel, encoder=encoder)

    def revision(self) -> int:
        return int(self._connection.scalar(_REVISION, self._place) or 0)

    def arrivals(self, revision: int, limit: int) -> list[Stored]:
        """The messages without a label, or none if labels have changed since `revision`."""
        return self._fetch(_ARRIVALS, seen=revision, limit=limit)

    def starting_at(self, start: Place, limit: int) -> list[Stored]:
        return self._fetch(_STARTING_AT, time=start[0], row=start[1], limit=limit)

    def between(self, after: Place, before: Place, limit: int) -> list[Stored]:
        return self._fetch(
            _BETWEEN, time=after[0], row=after[1], end_time=before[0], end_row=before[1], limit=limit
        )

    def before(self, end: Place, limit: int) -> list[Stored]:
        """No speaker may fill the context, nor may native threads or joins: it reaches back past floods."""
        taken: Counter[str | bool] = Counter()
        ids: list[int] = []
        for searched in (2 * limit, _SEARCHED_FOR_CONTEXT):
            values = self._place | {"time": end[0], "row": end[1], "limit": searched}
            rows, ids = self._connection.execute(_SOURCES, values).all(), []
            taken.clear()
            for row_id, author, thread, system in rows:
                source = system if system or thread else author
                taken[source] += 1
                if taken[source] <= _CONTEXT_A_SOURCE:
                    ids.append(row_id)
            if len(ids) >= limit or len(rows) < searched:
                break
        return sorted(self._fetch(_WITH_ROW_IDS, ids=ids[:limit]), key=lambda stored: stored.place)

    def replied_to(self, batch: Sequence[Stored]) -> list[Stored]:
        """What the batch natively replies to outside itself. A reply stands in for a root that is gone."""
        inside = [stored.record.message for stored in batch]
        ids = {parent for m in inside for parent in (m.thread, m.reply_to) if parent} - {m.id for m in inside}
        if not ids:
            return []
        parents = self._fetch(_WITH_IDS, ids=list(ids))
        for thread in ids - {parent.record.message.id for parent in parents}:
            parents += self._fetch(_A_REPLY, thread=thread)
        return parents

    def _fetch(self, query: Select[Any], **values: Any) -> list[Stored]:
        found = []
        for row in self._connection.execute(query, self._place | values):
            message = message_of(row)
            if row.opens_thread and not message.thread:
                message = replace(message, thread=message.id)
            if row.set_aside:
                # The model gives a system message a conversation of its own without reading it.
                message = replace(message, system=True, user="", user_name=None)
            vector = np.frombuffer(row.vector, VECTOR_TYPE) if row.vector else None
            frozen = row.stage == Stage.FROZEN or row.placed_by is not None
            record = Record(message, vector, label_of(row), frozen)
            found.append(Stored(row.id, Stage(row.stage), record, row.stored_at, row.set_aside))
        return found
