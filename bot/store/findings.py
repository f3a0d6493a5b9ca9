"""Saves what the labeller found, for any number of channels at once."""

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from sqlalchemy import Connection, bindparam, select, update

from bot.store.database import add_new, overwriting, put
from bot.store.directory import Channel
from bot.store.labelling import Stored
from bot.store.tables import Stage, channels, conversations, labels, messages, vectors
from disentangle import Label

if TYPE_CHECKING:
    from sqlalchemy.dialects.sqlite import Insert


class Verdict(NamedTuple):
    stored: Stored
    stage: Stage
    label: Label | None
    """None leaves its label as it is."""
    vector: np.ndarray | None


class Findings(NamedTuple):
    channel: Channel
    revision: int
    """The channel's, when its messages were read."""
    model: str
    encoder: str
    verdicts: list[Verdict]


_NEXT_REVISION = (
    update(channels)
    .where(channels.c.id == bindparam("channel"), channels.c.revision == bindparam("seen"))
    .values(revision=channels.c.revision + 1)
)
_TEXTS = select(messages.c.id, messages.c.text).where(messages.c.id.in_(bindparam("ids", expanding=True)))
_CHANGE = update(messages).where(messages.c.id == bindparam("row"))


def save(connection: Connection, batch: Sequence[Findings]) -> list[Channel]:
    """Returns the channels that were saved: not those whose labels someone else has changed meanwhile."""
    current = [
        each
        # In the order that other writers lock channels in.
        for each in sorted(batch, key=lambda each: each.channel.key)
        if connection.execute(_NEXT_REVISION, {"channel": each.channel.id, "seen": each.revision}).rowcount
    ]
    found = [(each, verdict) for each in current for verdict in each.verdicts]
    rows = connection.execute(_TEXTS, {"ids": [verdict.stored.row_id for _, verdict in found]})
    texts = {row.id: row.text for row in rows}
    # One that was edited meanwhile keeps its stage, and so is read again.
    found = [(each, v) for each, v in found if texts.get(v.stored.row_id) == v.stored.record.message.text]
    _save_labels(connection, [(each, v.stored.row_id, v.label) for each, v in found if v.label])
    encoded = [
        {"message_id": v.stored.row_id, "encoder": each.encoder, "vector": v.vector.tobytes()}
        for each, v in found
        if v.vector is not None and v.stored.record.vector is None
    ]
    put(connection, vectors, encoded)
    if moved := [{"row": v.stored.row_id, "stage": v.stage} for _, v in found if v.stage != v.stored.stage]:
        connection.execute(_CHANGE, moved)
    return [each.channel for each in current]


def _save_labels(connection: Connection, found: list[tuple[Findings, int, Label]]) -> None:
    homes = dict.fromkeys((each.channel.id, label.conversation) for each, _, label in found)
    add_new(connection, conversations, [{"channel_id": channel, "key": key} for channel, key in homes])
    if rows := [
        {
            "message_id": row_id,
            "channel": each.channel.id,
            "key": label.conversation,
            "parent": label.reply_to,
        }
        | {"intent": label.intent.value, "confidence": label.confidence, "model": each.model}
        for each, row_id, label in found
    ]:
        connection.execute(_labelling(connection.dialect.name), rows)


@cache
def _labelling(dialect: str) -> "Insert":
    home = select(conversations.c.id).filter_by(channel_id=bindparam("channel"), key=bindparam("key"))
    return overwriting(dialect, labels, tuple(labels.c.keys())).values(conversation_id=home.scalar_subquery())
