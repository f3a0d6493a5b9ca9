"""What the queries over messages have in common."""

from typing import Any

from sqlalchemy import Row, and_, bindparam, select

from bot.store.directory import Channel, within
from bot.store.tables import corrections, labels, messages, people
from disentangle import Intent, Label, Message

IN_ORDER = (messages.c.sent_at, messages.c.id)
"""Equal times keep their order of arrival."""

NEWEST_FIRST = tuple(column.desc() for column in IN_ORDER)

HERE = messages.c.channel_id == bindparam("channel")

_AUTHOR = and_(
    within(people, bindparam("platform"), bindparam("workspace")), people.c.external_id == messages.c.author
)

LABELLED = select(
    *messages.c["external_id", "author", "text", "sent_at", "thread", "reply_to", "system"],
    people.c.name,
    *messages.c["id", "edited_at", "from_bot", "stage", "set_aside"],
    *labels.c["parent", "intent", "confidence"],
    corrections.c.author.label("placed_by"),
).select_from(messages.outerjoin(people, _AUTHOR).outerjoin(labels).outerjoin(corrections))
"""Messages with their authors' names, the model's labels and people's corrections.

Statements like this are built once and take `place`, since building one takes longer than running it.
"""


def place(channel: Channel, **more: Any) -> dict[str, Any]:
    return {
        "channel": channel.id,
        "platform": channel.key.platform,
        "workspace": channel.key.workspace,
    } | more


def message_of(row: Row[Any]) -> Message:
    return Message(*tuple(row[:8]))  # The columns come in the order of its fields.


def label_of(row: Row[Any]) -> Label | None:
    """`row` also has the `key` of a conversation."""
    if row.intent is None:
        return None
    confidence = row.confidence if row.placed_by is None else 1.0
    return Label(row.external_id, row.key, row.parent, Intent(row.intent), confidence)
