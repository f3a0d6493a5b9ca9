"""The labeller's queries: what awaits it, and saving what it found."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Connection, Select, and_, bindparam, exists, func, select, tuple_, update

from bot.store.database import add_new, put
from bot.store.directory import Channel, channels_with_ids
from bot.store.rows import HERE, IN_ORDER, LABELLED, NEWEST_FIRST, label_of, message_of, place
from bot.store.tables import Stage, UtcTime, channels, conversations, corrections, labels, messages, vectors
from disentangle import Label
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


class Verdict(NamedTuple):
    stored: Stored
    stage: Stage
    label: Label | None
    """None leaves its label as it is."""
    vector: np.ndarray | None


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
    select(messages.c.channel_id, func.count())
    .where(messages.c.stage == bindparam("stage"))
    .group_by(messages.c.channel_id)
)
_REVISION = select(channels.c.revision).where(channels.c.id == bindparam("channel"))
_NEXT_REVISION = (
    update(channels)
    .where(channels.c.id == bindparam("channel"), channels.c.revision == bindparam("seen"))
    .values(revision=channels.c.revision + 1)
)
_TEXTS = select(messages.c.id, messages.c.text).where(messages.c.id.in_(_IDS))
_HOMES = select(conversations.c.key, conversations.c.id).where(
    conversations.c.channel_id == bindparam("channel"), conversations.c.key.in_(_IDS)
)
_CHANGE = update(messages).where(messages.c.id == bindparam("row"))


def backlogs(connection: Connection, stage: Stage) -> dict[Channel, int]:
    """How many messages each channel has in that stage."""
    counts = {row[0]: row[1] for row in connection.execute(_WAITING, {"stage": stage})}
    return (
        {channel: counts[channel.id] for channel in channels_with_ids(connection, counts)} if counts else {}
    )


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
    connection.execute(_CHANGE, {"row": stored.row_id, "set_aside": True})


class Shelf:
    """One channel's messages, with the vectors that `encoder` made of them."""

    def __init__(self, connection: Connection, channel: Channel, encoder: str) -> None:
        self._connection = connection
        self._place = place(channel, encoder=encoder)

    def revision(self) -> int:
        return int(self._connection.scalar(_REVISION, self._place) or 0)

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

    def save(self, revision: int, verdicts: list[Verdict], model: str) -> bool:
        """False, and nothing is saved, if a labeller or a person has changed labels since `revision`."""
        connection = self._connection
        if not connection.execute(
            _NEXT_REVISION, {"channel": self._place["channel"], "seen": revision}
        ).rowcount:
            return False
        rows = connection.execute(_TEXTS, {"ids": [verdict.stored.row_id for verdict in verdicts]})
        texts = {row.id: row.text for row in rows}
        # One that was edited meanwhile keeps its stage, and so is read again.
        verdicts = [v for v in verdicts if texts.get(v.stored.row_id) == v.stored.record.message.text]
        self._save_labels({v.stored.row_id: v.label for v in verdicts if v.label}, model)
        encoded = [
            {"message_id": v.stored.row_id, "encoder": self._place["encoder"], "vector": v.vector.tobytes()}
            for v in verdicts
            if v.vector is not None and v.stored.record.vector is None
        ]
        put(connection, vectors, encoded)
        if moved := [
            {"row": v.stored.row_id, "stage": v.stage} for v in verdicts if v.stage != v.stored.stage
        ]:
            connection.execute(_CHANGE, moved)
        return True

    def _save_labels(self, found: dict[int, Label], model: str) -> None:
        keys = list(dict.fromkeys(label.conversation for label in found.values()))

        def known() -> dict[str, int]:
            return {row.key: row.id for row in self._connection.execute(_HOMES, self._place | {"ids": keys})}

        homes = known()
        if new := [{"channel_id": self._place["channel"], "key": key} for key in keys if key not in homes]:
            add_new(self._connection, conversations, new)
            homes = known()
        rows = [
            {"message_id": row_id, "conversation_id": homes[label.conversation], "parent": label.reply_to}
            | {"intent": label.intent.value, "confidence": label.confidence, "model": model}
            for row_id, label in found.items()
        ]
        put(self._connection, labels, rows)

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
