"""The store's conversations."""

from collections.abc import Collection, Iterable

from sqlalchemy import Connection

from bot.conversations.conversation import Conversation, conversations_of
from bot.conversations.entries import Entry
from bot.conversations.quoting import Names
from bot.events import people_in
from bot.store import history
from bot.store.directory import Channel
from bot.store.history import Period
from bot.store.people import names_of, opted_out
from disentangle.judge import Judge


class Archive:
    def __init__(self, judge: Judge) -> None:
        self._judge = judge

    def during(self, connection: Connection, among: Iterable[Channel], period: Period) -> list[Conversation]:
        return [
            conversation
            for channel in among
            for conversation in self._grouped(
                connection, channel, history.entries_in(connection, channel, period)
            )
        ]

    def holding(self, connection: Connection, channel: Channel, ids: Collection[str]) -> list[Conversation]:
        return self._grouped(connection, channel, history.entries_around(connection, channel, ids))

    def find(self, connection: Connection, channel: Channel, reference: str) -> Conversation | None:
        """By the id of one of its messages, or by enough of its key."""
        found = self.holding(connection, channel, [reference]) or self._grouped(
            connection, channel, history.entries_keyed(connection, channel, reference)
        )
        return found[0] if len(found) == 1 else None

    def _grouped(self, connection: Connection, channel: Channel, entries: list[Entry]) -> list[Conversation]:
        if not entries:
            return []
        users = {user for entry in entries for user in people_in(entry.message)}
        users |= {each for e in entries for each in (e.placed_by, e.ruling and e.ruling.author) if each}
        hidden = {user for user, undone_at in opted_out(connection, channel.key).items() if not undone_at}
        return conversations_of(entries, Names(names_of(connection, channel.key, users), hidden), self._judge)
