"""Chat lines into and out of the store."""

from collections.abc import AsyncGenerator
from itertools import islice
from pathlib import Path

from tqdm import tqdm

from bot.errors import UnbraidError
from bot.files.chat_lines import chat_line, read_events
from bot.store.database import Database
from bot.store.directory import all_channels
from bot.store.history import everything
from bot.store.ingest import BATCH, store_messages


async def import_file(database: Database, path: Path) -> tuple[int, int]:
    """How many messages were read, and how many were new. Short transactions let a bot run beside it."""
    read = added = 0
    events = read_events(path)
    with tqdm(desc="Importing", leave=False, unit=" messages", disable=None) as progress:
        try:
            while batch := list(islice(events, BATCH)):
                async with database.writing() as connection:
                    added += await store_messages(connection, batch)
                read += len(batch)
                progress.update(len(batch))
        except UnbraidError as error:
            if not read:
                raise
            raise UnbraidError(
                f"{error} The first {read:,} messages are stored; import the mended file again."
            ) from None
    return read, added


async def exported_lines(database: Database) -> AsyncGenerator[str, None]:
    async with database.reading() as connection:
        for channel in await all_channels(connection):
            async for event, label in everything(connection, channel):
                yield chat_line(event, label)
