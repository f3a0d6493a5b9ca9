"""Digests of a file and of the store."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import groupby

from tqdm import tqdm

from bot.conversations.conversation import conversations_of
from bot.conversations.entries import Entry
from bot.digest.content import Digest
from bot.labeller import Labeller
from bot.store.database import Database
from bot.store.directory import Channel
from bot.store.history import Period, conversations_in, count_unlabelled


def digests_of_entries(entries: Iterable[Entry], since: datetime | None) -> Iterator[Digest]:
    """`entries` come one channel after another."""
    for channel, group in groupby(entries, lambda entry: entry.event.channel):
        own = list(group)
        names = {entry.message.user: entry.message.user_name for entry in own if entry.message.user_name}
        found = (each for each in conversations_of(own, names) if since is None or each.last_active >= since)
        yield Digest.of(channel, own[-1].event.channel_name, found)


async def stored_digest(database: Database, labeller: Labeller, channel: Channel, period: Period) -> Digest:
    """Labels the channel's backlog first."""
    async with database.reading() as connection:
        backlog = await count_unlabelled(connection, channel)
    with tqdm(None, "Labelling", backlog, leave=False, unit=" messages", disable=None, delay=1) as progress:
        await labeller.catch_up(channel, progress.update)
    async with database.reading() as connection:
        found = await conversations_in(connection, channel, period)
    return Digest.of(channel.key, channel.name, found)
