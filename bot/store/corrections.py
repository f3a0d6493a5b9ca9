"""Records what people say the model got wrong. Corrections hang on messages, so relabelling keeps them."""

import secrets
from collections.abc import Collection, Mapping
from datetime import UTC, datetime

from sqlalchemy import Connection, select, update

from bot.store.database import add_new, put
from bot.store.directory import Channel
from bot.store.tables import channels, conversations, corrections, messages, rulings
from disentangle import Status


def new_key() -> str:
    return secrets.token_hex(6)


def rule(connection: Connection, channel: Channel, question: str, status: Status, author: str) -> None:
    made = {"status": status.value, "author": author, "made_at": datetime.now(UTC)}
    put(
        connection, rulings, [made | {"message_id": row} for row in _row_ids(connection, channel, [question])]
    )


def regroup(
    connection: Connection, channel: Channel, groups: Mapping[str, Collection[str]], author: str
) -> None:
    """Fix these messages in the conversations with these keys. A native thread follows its first message."""
    # A labeller that has the channel open must read it again, so that later replies follow.
    connection.execute(update(channels).filter_by(id=channel.id).values(revision=channels.c.revision + 1))
    for key, ids in groups.items():
        add_new(connection, conversations, [{"channel_id": channel.id, "key": key}])
        home = connection.scalar(select(conversations.c.id).filter_by(channel_id=channel.id, key=key))
        made = {"conversation_id": home, "author": author, "made_at": datetime.now(UTC)}
        put(
            connection,
            corrections,
            [made | {"message_id": row} for row in _row_ids(connection, channel, ids)],
        )


def corrected_keys(connection: Connection, channel: Channel) -> dict[str, str]:
    """The conversation of each message that a person has placed."""
    placed = select(messages.c.external_id, conversations.c.key).select_from(corrections.join(messages))
    placed = placed.join(conversations, conversations.c.id == corrections.c.conversation_id)
    return {
        row.external_id: row.key
        for row in connection.execute(placed.where(messages.c.channel_id == channel.id))
    }


def _row_ids(connection: Connection, channel: Channel, ids: Collection[str]) -> list[int]:
    here = select(messages.c.id).filter_by(channel_id=channel.id)
    return list(connection.scalars(here.where(messages.c.external_id.in_(ids))))
