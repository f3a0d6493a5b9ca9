"""Posts digests as they fall due. The store knows which are done, so a missed one is posted late."""

import asyncio
import logging
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from bot.digest.posting import Publisher, Result, report
from bot.digest.schedule import Schedule
from bot.settings import DigestSettings
from bot.store.database import Database
from bot.store.directory import change_channel
from bot.store.scans import gaps

log = logging.getLogger(__name__)

RETRY_AFTER = timedelta(minutes=4)

_CATCHING_UP = timedelta(minutes=3)
_DRAIN_SECONDS = 15


class Scheduler:
    def __init__(self, database: Database, settings: DigestSettings, publisher: Publisher) -> None:
        self._database, self._settings, self._publisher = database, settings, publisher
        self._retry_at: dict[int, datetime] = {}
        self._first_due: dict[int, datetime] = {}
        self._mend_at = datetime.now(UTC)
        self._posting = asyncio.Lock()

    async def post_due(self, now: datetime | None = None) -> None:
        now, results = now or datetime.now(UTC), []
        for channel in await self._publisher.channels():
            day, due = Schedule.of(channel, self._settings).last_due(now)
            if due <= (channel.scheduled_until or now) or now < self._retry_at.get(channel.id, now):
                continue
            # It is worth a short wait to know what was said while the bot was away.
            waiting = now - self._first_due.setdefault(channel.id, now) < _CATCHING_UP
            unread = await self._database.read(gaps, [channel], datetime.now(UTC))
            if waiting and unread:
                continue
            async with self._posting:
                results.append(await self._publisher.publish(channel, day))
            if results[-1] in (Result.FAILED, Result.BUSY):
                self._retry_at[channel.id] = now + RETRY_AFTER
            else:
                await self._database.write(change_channel, channel, scheduled_until=now)
                del self._first_due[channel.id]
        if results:
            log.info("%s", report(results))

    async def stop(self) -> None:
        """Let a post that is under way finish, and start no other."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._posting.acquire(), _DRAIN_SECONDS)

    async def mend(self) -> None:
        if datetime.now(UTC) >= self._mend_at and not await self._publisher.mend():
            self._mend_at = datetime.now(UTC) + RETRY_AFTER
