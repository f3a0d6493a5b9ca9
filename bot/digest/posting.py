"""Posts each channel's digest once a day, however many processes try."""

import logging
from collections import Counter
from datetime import UTC, date, datetime, timedelta
from enum import StrEnum
from typing import Protocol

from bot.digest.content import Digest
from bot.digest.sources import stored_digest
from bot.errors import UnbraidError
from bot.events import ChannelKey
from bot.labeller import Labeller
from bot.logs import log_failure
from bot.store import digests
from bot.store.database import Database
from bot.store.digests import Claim
from bot.store.directory import Channel, channels_of
from bot.store.history import Period

log = logging.getLogger(__name__)

LEASE = timedelta(minutes=10)
"""How long a claim with no post may still belong to a process that is posting."""

_DAY = timedelta(hours=24)


class PostRefused(UnbraidError):
    """The platform certainly did not publish the post."""


class ChannelClosed(PostRefused):
    """The bot has been removed from the channel, or it is archived."""


class Destination(Protocol):
    """One workspace of one platform."""

    platform: str
    workspace: str

    async def post(self, digest: Digest, day: date) -> str:
        """Returns the post's id. After any error but `PostRefused`, the post may have been published."""

    async def find_post(self, channel: ChannelKey, day: date, since: datetime) -> str | None:
        """The id of that day's digest, if the channel has it."""


class Result(StrEnum):
    POSTED = "posted"
    ALREADY_POSTED = "already posted today"
    QUIET = "quiet"
    CLOSED = "closed to the bot"
    BUSY = "being posted by another process"
    FAILED = "failed"


class Publisher:
    def __init__(self, database: Database, labeller: Labeller, destination: Destination) -> None:
        self._database, self._labeller, self._destination = database, labeller, destination

    async def publish(self, day: date, channels: list[Channel] | None = None) -> Counter[Result]:
        """One channel's failure does not hold up the others."""
        results: Counter[Result] = Counter()
        for channel in await self.channels() if channels is None else channels:
            try:
                results[await self._publish(channel, day)] += 1
            except ChannelClosed as error:
                log.warning("No digest for %s: %s", channel.key.id, error)
                results[Result.CLOSED] += 1
            except Exception as error:
                log_failure(log, f"Could not post the digest of {channel.key.id}", error)
                results[Result.FAILED] += 1
        return results

    async def channels(self) -> list[Channel]:
        async with self._database.reading() as connection:
            return await channels_of(connection, self._destination.platform, self._destination.workspace)

    async def _publish(self, channel: Channel, day: date) -> Result:
        now = datetime.now(UTC)
        async with self._database.reading() as connection:
            last = await digests.last_claim(connection, channel)
        if last and last.post_id is None:
            abandoned = now - last.claimed_at > LEASE
            resolved = await self._look_for_post(channel, last, release_if_absent=abandoned)
            return await self._publish(channel, day) if resolved or abandoned else Result.BUSY
        if last and last.day >= day:
            return Result.ALREADY_POSTED

        # Going by when it was stored takes in a late delivery; the day's limit keeps imported history out.
        period = (
            Period(last.covers_until - _DAY, last.covers_until, now)
            if last
            else Period(now - _DAY, None, now)
        )
        digest = await stored_digest(self._database, self._labeller, channel, period)
        if not digest.shown:
            return Result.QUIET
        claim = Claim(day, covers_until=now, claimed_at=datetime.now(UTC))
        async with self._database.writing() as connection:
            if not await digests.take(connection, channel, claim, after=last):
                return Result.BUSY
        await self._post(channel, digest, claim)
        return Result.POSTED

    async def _post(self, channel: Channel, digest: Digest, claim: Claim) -> None:
        try:
            post_id = await self._destination.post(digest, claim.day)
        except PostRefused:
            await self._record(channel, claim, None)
            raise
        except UnbraidError:
            # If it is not there yet, it may still be on its way: the claim stays until its lease ends.
            if not await self._look_for_post(channel, claim, release_if_absent=False):
                raise
        else:
            await self._record(channel, claim, post_id)

    async def _look_for_post(self, channel: Channel, claim: Claim, *, release_if_absent: bool) -> bool:
        post_id = await self._destination.find_post(channel.key, claim.day, claim.claimed_at - LEASE)
        if post_id or release_if_absent:
            await self._record(channel, claim, post_id)
        return post_id is not None

    async def _record(self, channel: Channel, claim: Claim, post_id: str | None) -> None:
        async with self._database.writing() as connection:
            if post_id:
                await digests.confirm(connection, channel, claim, post_id)
            else:
                await digests.release(connection, channel, claim)


def report(results: Counter[Result]) -> str:
    return (
        "Digests: "
        + (", ".join(f"{count} {result}" for result, count in results.items()) or "no channels")
        + "."
    )
