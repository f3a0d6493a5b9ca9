"""The cache of generated summaries."""

from collections.abc import Collection, Sequence

from sqlalchemy import Connection, delete, select

from bot.events import ChannelKey
from bot.store.database import add_new
from bot.store.directory import ensure_channel
from bot.store.tables import messages, summaries
from disentangle import Message


def cached_summaries(connection: Connection, fingerprints: Collection[str]) -> dict[str, str]:
    rows = connection.execute(select(summaries).where(summaries.c.fingerprint.in_(fingerprints)))
    return {row.fingerprint: row.text for row in rows}


def save_summary(
    connection: Connection, key: ChannelKey, fingerprint: str, said: Sequence[Message], text: str
) -> bool:
    """False, and nothing is kept, if one of the messages was edited or deleted while it was being written."""
    channel = ensure_channel(connection, key)
    stored = select(messages.c.external_id, messages.c.text).filter_by(channel_id=channel.id)
    rows = connection.execute(stored.where(messages.c.external_id.in_([message.id for message in said])))
    if {tuple(row) for row in rows} != {(message.id, message.text) for message in said}:
        return False
    start = {"channel_id": channel.id, "first_sent_at": said[0].time}
    connection.execute(delete(summaries).filter_by(**start))
    add_new(
        connection,
        summaries,
        [start | {"last_sent_at": said[-1].time, "fingerprint": fingerprint, "text": text}],
    )
    return True
