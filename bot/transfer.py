"""Events into the store, and chat lines out of it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import islice

from bot.errors import UnbraidError
from bot.events import ChannelKey, Event, GuessedKey, Posted
from bot.files.chat_lines import chat_line
from bot.store.database import Database
from bot.store.directory import channels_where, home_of
from bot.store.history import everything
from bot.store.ingest import BATCH, store_events


def import_events(database: Database, events: Iterator[Event]) -> tuple[int, int]:
    """How many messages were read, and how many were new. Short transactions let a bot run beside it."""

    @cache
    def home(key: ChannelKey) -> ChannelKey:
        with database.reading() as connection:
            return home_of(connection, key)

    read = added = 0
    try:
        while batch := list(islice(events, BATCH)):
            batch = [
                replace(e, channel=home(e.channel)) if isinstance(e.channel, GuessedKey) else e for e in batch
            ]
            with database.writing() as connection:
                added += store_events(connection, batch, imported=True)
            read += sum(isinstance(event, Posted) for event in batch)
    except UnbraidError as error:
        if not read:
            raise
        raise UnbraidError(
            f"{error} The first {read:,} messages are stored; importing again repeats none."
        ) from None
    return read, added


def exported_lines(database: Database) -> Iterator[str]:
    with database.reading() as connection:
        for channel in channels_where(connection):
            yield from (chat_line(event, label) for event, label in everything(connection, channel))
