"""Finds messages. There is no index of words, so an erased message leaves none behind."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from sqlalchemy import ColumnElement, Connection, or_, select

from bot.store.directory import Channel
from bot.store.tables import labels, messages, vectors
from disentangle import Intent
from disentangle.messages import VECTOR_TYPE

_FEW_CHANNELS = 100


class Hit(NamedTuple):
    channel_id: int
    id: str


_HITS = select(messages.c.channel_id, messages.c.external_id).where(~messages.c.system)


def with_words(
    connection: Connection, among: Collection[Channel], words: Sequence[str], limit: int
) -> list[Hit]:
    """The most recently stored messages that contain every word."""
    query = _HITS.where(_inside(among), *(_contains(connection, word) for word in words))
    return [Hit(*row) for row in connection.execute(query.order_by(messages.c.id.desc()).limit(limit))]


def questions(
    connection: Connection, among: Collection[Channel], encoder: str, limit: int
) -> tuple[list[Hit], np.ndarray]:
    """The most recently stored ones, with their vectors."""
    query = (
        _HITS.join(labels)
        .join(vectors)
        .add_columns(vectors.c.vector)
        .where(
            _inside(among), labels.c.intent == Intent.ORIGINAL_QUESTION.value, vectors.c.encoder == encoder
        )
    )
    hits, joined = [], bytearray()
    for channel_id, message, vector in connection.execute(query.order_by(messages.c.id.desc()).limit(limit)):
        hits.append(Hit(channel_id, message))
        joined += vector
    stacked = np.frombuffer(joined, VECTOR_TYPE)
    return hits, stacked.reshape(len(hits), -1) if hits else stacked


def _inside(among: Collection[Channel]) -> ColumnElement[bool]:
    # Through the index, all of their messages are read and sorted. Adding zero makes the database walk back
    # from the newest instead and stop early, which is quicker where the channels are many.
    channel_id = messages.c.channel_id + 0 if len(among) > _FEW_CHANNELS else messages.c.channel_id
    return channel_id.in_([channel.id for channel in among])


def _contains(connection: Connection, word: str) -> ColumnElement[bool]:
    if connection.dialect.name != "sqlite":
        return messages.c.text.icontains(word, autoescape=True)
    # SQLite ignores the case of ASCII letters only.
    spellings = {word} if word.isascii() else {word, word.lower(), word.capitalize(), word.upper()}
    return or_(*(messages.c.text.contains(spelling, autoescape=True) for spelling in spellings))
