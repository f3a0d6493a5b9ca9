"""Fills a store quickly, by labelling a little real chat once and copying it into many channels."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import cycle, islice

from sqlalchemy import Table, func, select

from bot.events import ChannelKey, Posted
from bot.store import tables
from bot.store.database import Database
from bot.store.directory import Standing, change_channel, ensure_channel
from bot.store.people import note_people
from bot.store.tables import Stage
from disentangle import Disentangler
from disentangle.messages import Message, Record
from disentangle.stream import Reading

EACH = 500
"""Messages in each channel, unless another number is given."""

Read = Sequence[tuple[Message, Reading]]


def read_once(chat: Sequence[Posted]) -> Read:
    messages = [event.message for event in chat[: 8 * EACH]]
    readings = Disentangler.load(device="cpu").stream().read([Record(each) for each in messages], settle=True)
    return list(zip(messages, readings, strict=True))


def fill(
    database: Database, read: Read, rooms: dict[ChannelKey, tuple[datetime, datetime]], each: int = EACH
) -> None:
    """`rooms` gives each channel the span of time that its messages are spread over."""
    model = Disentangler.load(device="cpu")
    shared = {"stage": Stage.FROZEN, "system": False, "from_bot": False}
    shared |= {"stored_at": datetime.now(UTC) - timedelta(days=30)}
    for number, (key, (start, end)) in enumerate(rooms.items()):
        with database.writing() as connection:
            channel = change_channel(connection, ensure_channel(connection, key), standing=Standing.JOINED)
            last = max(
                connection.scalar(select(func.max(table.c.id))) or 0
                for table in (tables.messages, tables.conversations)
            )
            rows: dict[Table, list[dict[str, object]]] = {
                table: [] for table in (tables.conversations, tables.messages, tables.labels, tables.vectors)
            }
            homes: dict[str, int] = {}
            offset = number * each % len(read)
            for index, (message, (label, vector)) in enumerate(islice(cycle(read), offset, offset + each)):
                # A channel longer than what was read repeats it under other ids.
                row, lap = last + 1 + index, "+" * (index // len(read))
                home = homes.setdefault(label.conversation + lap, row)
                rows[tables.messages].append(
                    {
                        "id": row,
                        "channel_id": channel.id,
                        "external_id": message.id + lap,
                        "author": message.user,
                    }
                    | {"text": message.text, "sent_at": start + (end - start) * index / each, **shared}
                )
                rows[tables.labels].append(
                    {
                        "message_id": row,
                        "conversation_id": home,
                        "model": model.version,
                        "parent": label.reply_to,
                    }
                    | {"intent": label.intent.value, "confidence": label.confidence}
                )
                if vector is not None:
                    rows[tables.vectors].append(
                        {"message_id": row, "encoder": model.encoder.version, "vector": vector.tobytes()}
                    )
            rows[tables.conversations] = [
                {"id": home, "channel_id": channel.id, "key": name} for name, home in homes.items()
            ]
            note_people(
                connection, key, {str(row["author"]): str(row["author"]) for row in rows[tables.messages]}
            )
            for table, values in rows.items():
                connection.execute(table.insert(), values)
