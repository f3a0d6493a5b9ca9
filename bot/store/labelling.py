"""The labeller's queries: what awaits it, and saving what it found."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Select, Table, and_, bindparam, exists, func, select, tuple_, update
from sqlalchemy.ext.asyncio import AsyncConnection

from bot.store.database import replacing, upsert
from bot.store.directory import Channel, channels_with_ids
from bot.store.rows import IN_ORDER, NEWEST_FIRST, event_of, label_of, messages_of
from bot.store.tables import Stage, channels, conversations, labels, messages, vectors
from disentangle import Label
from disentangle.messages import VECTOR_TYPE, Record

Place = tuple[datetime, int]
"""A message's place in its channel's order."""


class Backlog(NamedTuple):
    channel: Channel
    new: int
    live: int


@dataclass(frozen=True, slots=True)
class Stored:
    row_id: int
    stage: Stage
    record: Record

    @property
    def place(self) -> Place:
        return self.record.message.time, self.row_id


class Verdict(NamedTuple):
    stored: Stored
    stage: Stage
    label: Label | None
    """None leaves its label as it is."""
    vector: np.ndarray | None


async def backlogs(connection: AsyncConnection) -> list[Backlog]:
    counts = select(messages.c.channel_id, messages.c.stage, func.count())
    waiting = counts.where(messages.c.stage.in_([Stage.NEW, Stage.LIVE]))
    rows = await connection.execute(waiting.group_by(messages.c.stage, messages.c.channel_id))
    found = {(channel_id, stage): count for channel_id, stage, count in rows}
    return [
        Backlog(channel, found.get((channel.id, Stage.NEW), 0), found.get((channel.id, Stage.LIVE), 0))
        for channel in await channels_with_ids(connection, {channel_id for channel_id, _ in found})
    ]


async def earliest(connection: AsyncConnection, channel: Channel, *stages: Stage) -> Place | None:
    """Where the channel's first message in one of these stages is."""
    places = []
    # One query a stage, since only that reads the index in order.
    for stage in stages:
        query = select(*IN_ORDER).filter_by(stage=stage, channel_id=channel.id).order_by(*IN_ORDER)
        places += [(row.sent_at, row.id) for row in await connection.execute(query.limit(1))]
    return min(places, default=None)


class Shelf:
    """One channel's messages, with the vectors that `encoder` made of them."""

    def __init__(self, channel: Channel, encoder: str) -> None:
        self._channel, self._encoder = channel, encoder
        self._query = _with_vectors(channel, encoder)

    async def revision(self, connection: AsyncConnection) -> int:
        found = await connection.execute(select(channels.c.revision).where(channels.c.id == self._channel.id))
        return int(found.scalar_one())

    async def starting_at(self, connection: AsyncConnection, place: Place, limit: int) -> list[Stored]:
        query = self._query.where(tuple_(*IN_ORDER) >= place).order_by(*IN_ORDER)
        return await self._fetch(connection, query.limit(limit))

    async def before(self, connection: AsyncConnection, place: Place, limit: int) -> list[Stored]:
        query = self._query.where(tuple_(*IN_ORDER) < place).order_by(*NEWEST_FIRST)
        return (await self._fetch(connection, query.limit(limit)))[::-1]

    async def replied_to(self, connection: AsyncConnection, batch: Sequence[Stored]) -> list[Stored]:
        """What the batch natively replies to outside itself. A reply stands in for a root that is gone."""
        inside = [stored.record.message for stored in batch]
        ids = {parent for m in inside for parent in (m.thread, m.reply_to) if parent} - {m.id for m in inside}
        if not ids:
            return []
        parents = await self._fetch(connection, self._query.where(messages.c.external_id.in_(ids)))
        for thread in ids - {parent.record.message.id for parent in parents}:
            replies = self._query.where(messages.c.thread == thread, labels.c.message_id.is_not(None))
            parents += await self._fetch(connection, replies.limit(1))
        return parents

    async def save(
        self, connection: AsyncConnection, revision: int, verdicts: list[Verdict], model: str
    ) -> bool:
        """False, and nothing is saved, if another labeller has saved since `revision`."""
        unchanged = update(channels).filter_by(id=self._channel.id, revision=revision)
        if not (await connection.execute(unchanged.values(revision=revision + 1))).rowcount:
            return False
        ids = [verdict.stored.row_id for verdict in verdicts]
        rows = await connection.execute(select(messages.c.id, messages.c.text).where(messages.c.id.in_(ids)))
        texts = {row.id: row.text for row in rows}
        # One that was edited meanwhile keeps its stage, and so is read again.
        verdicts = [v for v in verdicts if texts.get(v.stored.row_id) == v.stored.record.message.text]
        await self._save_labels(connection, {v.stored.row_id: v.label for v in verdicts if v.label}, model)
        encoded = [
            {"message_id": v.stored.row_id, "encoder": self._encoder, "vector": v.vector.tobytes()}
            for v in verdicts
            if v.vector is not None and v.stored.record.vector is None
        ]
        await _replace(connection, vectors, encoded)
        if moved := [
            {"row": v.stored.row_id, "stage": v.stage} for v in verdicts if v.stage != v.stored.stage
        ]:
            await connection.execute(update(messages).where(messages.c.id == bindparam("row")), moved)
        return True

    async def _save_labels(self, connection: AsyncConnection, found: dict[int, Label], model: str) -> None:
        keys = dict.fromkeys(label.conversation for label in found.values())
        if not keys:
            return
        rows = [{"channel_id": self._channel.id, "key": key} for key in keys]
        await connection.execute(upsert(conversations).on_conflict_do_nothing(), rows)
        known = (
            select(conversations).filter_by(channel_id=self._channel.id).where(conversations.c.key.in_(keys))
        )
        homes = {row.key: row.id for row in await connection.execute(known)}
        rows = [
            {"message_id": row_id, "conversation_id": homes[label.conversation], "parent": label.reply_to}
            | {"intent": label.intent.value, "confidence": label.confidence, "model": model}
            for row_id, label in found.items()
        ]
        await _replace(connection, labels, rows)

    async def _fetch(self, connection: AsyncConnection, query: Select[Any]) -> list[Stored]:
        found = []
        for row in await connection.execute(query):
            message = event_of(row, self._channel).message
            if row.opens_thread and not message.thread:
                message = replace(message, thread=message.id)
            vector = np.frombuffer(row.vector, VECTOR_TYPE) if row.vector else None
            record = Record(message, vector, label_of(row), frozen=row.stage == Stage.FROZEN)
            found.append(Stored(row.id, Stage(row.stage), record))
        return found


@lru_cache(maxsize=256)
def _with_vectors(channel: Channel, encoder: str) -> Select[Any]:
    """Cached, since building it takes longer than running it."""
    reply = messages.alias()
    replied = exists().where(reply.c.channel_id == channel.id, reply.c.thread == messages.c.external_id)
    return (
        messages_of(channel)
        .outerjoin(conversations, conversations.c.id == labels.c.conversation_id)
        .outerjoin(vectors, and_(vectors.c.message_id == messages.c.id, vectors.c.encoder == encoder))
        .add_columns(conversations.c.key, vectors.c.vector, replied.label("opens_thread"))
    )


async def _replace(connection: AsyncConnection, table: Table, rows: list[dict[str, Any]]) -> None:
    if rows:
        await connection.execute(replacing(table), rows)
