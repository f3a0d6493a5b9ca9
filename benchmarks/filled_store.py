"""Fills a store quickly, by labelling a little real chat once and copying it into many channels."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from bot.events import ChannelKey, Posted
from bot.store import tables
from bot.store.database import Database
from bot.store.directory import Standing, change_channel, ensure_channel
from bot.store.people import note_people
from bot.store.tables import Stage
from disentangle import Disentangler
from disentangle.messages import Record

EACH = 500
"""Messages in each channel."""


def fill(
    database: Database, chat: Sequence[Posted], rooms: dict[ChannelKey, tuple[datetime, datetime]]
) -> None:
    """`rooms` gives each channel the span of time that its messages are spread over."""
    model, messages = Disentangler.load(device="cpu"), [event.message for event in chat[: 8 * EACH]]
    read = list(
        zip(messages, model.stream().read([Record(each) for each in messages], settle=True), strict=True)
    )
    shared = {
        "stage": Stage.FROZEN,
        "system": False,
        "from_bot": False,
        "stored_at": datetime.now(UTC) - timedelta(days=30),
    }
    for number, (key, (start, end)) in enumerate(rooms.items()):
        own, first = read[number % 8 * EACH :][:EACH], number * EACH + 1
        homes = {label.conversation: first + index for index, (_, (label, _)) in enumerate(own)}
        with database.writing() as connection:
            channel = change_channel(connection, ensure_channel(connection, key), standing=Standing.JOINED)
            note_people(connection, key, {message.user: message.user for message, _ in own})
            rows = {
                tables.conversations: [
                    {"id": home, "channel_id": channel.id, "key": key} for key, home in homes.items()
                ],
                tables.messages: [
                    {
                        "id": first + index,
                        "channel_id": channel.id,
                        "external_id": message.id,
                        "author": message.user,
                    }
                    | {"text": message.text, "sent_at": start + (end - start) * index / EACH, **shared}
                    for index, (message, _) in enumerate(own)
                ],
                tables.labels: [
                    {
                        "message_id": first + index,
                        "conversation_id": homes[label.conversation],
                        "model": model.version,
                    }
                    | {"parent": label.reply_to, "intent": label.intent.value, "confidence": label.confidence}
                    for index, (_, (label, _)) in enumerate(own)
                ],
                tables.vectors: [
                    {
                        "message_id": first + index,
                        "encoder": model.encoder.version,
                        "vector": vector.tobytes(),
                    }
                    for index, (_, (_, vector)) in enumerate(own)
                    if vector is not None
                ],
            }
            for table, values in rows.items():
                connection.execute(table.insert(), values)
