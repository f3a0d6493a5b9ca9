"""What the queries over messages have in common."""

from typing import Any

from sqlalchemy import ColumnElement, Row, Select, and_, select

from bot.events import Posted
from bot.store.directory import Channel
from bot.store.tables import labels, messages, people
from disentangle import Intent, Label, Message

IN_ORDER = (messages.c.sent_at, messages.c.id)
"""Equal times keep their order of arrival."""

NEWEST_FIRST = tuple(column.desc() for column in IN_ORDER)


def messages_of(channel: Channel, chosen: ColumnElement[bool] | None = None) -> Select[Any]:
    """The channel's messages with their authors' names and the model's labels.

    `chosen` picks some of them by row id. It replaces the condition on the channel, or SQLite would
    walk that index instead.
    """
    author = and_(
        people.c.platform == channel.key.platform,
        people.c.workspace == channel.key.workspace,
        people.c.external_id == messages.c.author,
    )
    return (
        select(messages, people.c.name, labels.c.parent, labels.c.intent, labels.c.confidence)
        .select_from(messages.outerjoin(people, author).outerjoin(labels))
        .where(messages.c.channel_id == channel.id if chosen is None else chosen)
    )


def event_of(row: Row[Any], channel: Channel) -> Posted:
    message = Message(
        row.external_id, row.author, row.text, row.sent_at, row.thread, row.reply_to, row.system, row.name
    )
    return Posted(channel.key, message, row.edited_at, row.from_bot, row.reactions, channel.name)


def label_of(row: Row[Any]) -> Label | None:
    """`row` also has the `key` of a conversation."""
    if row.intent is None:
        return None
    return Label(row.external_id, row.key, row.parent, Intent(row.intent), row.confidence)
