"""Stores events as they arrive. Those that come together share one wait for the disk."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bot import metrics
from bot.events import Deleted, Event
from bot.store.database import Database
from bot.store.ingest import store_events

_MOST_TOGETHER = 500


@dataclass(eq=False)
class _Delivery:
    events: Sequence[Event]
    stored: bool = False


class Intake:
    def __init__(self, database: Database, on_arrival: Callable[[], None]) -> None:
        self._database, self._on_arrival = database, on_arrival
        self._waiting: list[_Delivery] = []
        self._turn = asyncio.Lock()

    async def store(self, *events: Event) -> None:
        """Returns once they are stored for good."""
        own = _Delivery(events)
        self._waiting.append(own)
        async with self._turn:
            if own.stored:
                return
            # After a shared transaction has failed, each delivery tries alone.
            together = self._waiting[:_MOST_TOGETHER] if own in self._waiting[:_MOST_TOGETHER] else [own]
            self._waiting = [each for each in self._waiting if each not in together]
            everything = [event for each in together for event in each.events]
            await self._database.write(store_events, everything)
            await self.note(everything)
            for each in together:
                each.stored = True

    async def note(self, stored: Sequence[Event]) -> None:
        """To be called after storing events in a transaction of one's own."""
        metrics.EVENTS.inc(len(stored))
        if stored:
            self._on_arrival()
        if any(isinstance(event, Deleted) for event in stored):
            await self._database.scrub()
