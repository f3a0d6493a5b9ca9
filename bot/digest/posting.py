"""Posts each channel's digest once a day, however many processes try, and mends it after erasures."""

import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from enum import StrEnum

from bot import metrics
from bot.conversations.archive import Archive
from bot.conversations.written import Writer
from bot.digest.composing import compose, shown_in, sources_of
from bot.digest.content import Digest
from bot.digest.destination import ChannelClosed, Destination, PostGone, PostRefused
from bot.digest.schedule import Schedule
from bot.errors import UnbraidError
from bot.logs import log_failure
from bot.settings import Settings
from bot.store import digests
from bot.store.database import Database
from bot.store.digests import Claim, Outdated
from bot.store.directory import Channel, Standing, channels_of, find_channel

log = logging.getLogger(__name__)

LEASE = timedelta(minutes=10)
"""How long a claim with no post may still belong to a process that is posting."""


class Result(StrEnum):
    POSTED = "posted"
    ALREADY_POSTED = "already posted today"
    QUIET = "quiet"
    OFF = "switched off"
    CLOSED = "closed to the bot"
    BUSY = "being posted by another process"
    FAILED = "failed"


class Publisher:
    """For one platform."""

    def __init__(
        self,
        database: Database,
        settings: Settings,
        archive: Archive,
        destination: Destination,
        settle: Callable[[Channel], Awaitable[None]],
    ) -> None:
        """`settle` returns once the channel's messages are labelled."""
        self._database, self._defaults, self._archive = database, settings.digest, archive
        self._destination, self._settle = destination, settle
        self._writer = Writer(settings.summary, database)

    async def channels(self) -> list[Channel]:
        return await self._database.read(
            channels_of, self._destination.platform, await self._destination.workspaces()
        )

    async def publish(self, channel: Channel, day: date | None = None) -> Result:
        """The digest that was due on `day`; without one, today's unless any went out today. Never raises."""
        try:
            result = await self._publish(channel, day)
        except ChannelClosed as error:
            log.warning("No digest for %s: %s", channel.key.id, error)
            result = Result.CLOSED
        except Exception as error:
            log_failure(log, f"Could not post the digest of {channel.key.id}", error)
            result = Result.FAILED
        metrics.DIGESTS.labels(result.name.lower()).inc()
        return result

    async def mend(self) -> bool:
        """Post anew what each outdated digest now holds. False if one could not be mended yet."""
        posts, mended = await self._database.read(digests.outdated), True
        # One in a closed channel stays marked, in case the channel opens again.
        channels = await self.channels() if posts else []
        ours = {channel.id: channel for channel in channels if channel.standing in (Standing.JOINED, None)}
        for post in (post for post in posts if post.channel_id in ours):
            try:
                await self._mend(ours[post.channel_id], post)
            except Exception as error:
                log_failure(log, f"Could not mend a digest in {ours[post.channel_id].key.id}", error)
                mended = False
        return mended

    async def _publish(self, channel: Channel, due: date | None) -> Result:
        if hindrance := self._hindrance(channel):
            return hindrance
        now, zone = datetime.now(UTC), Schedule.of(channel, self._defaults).zone
        day = due or now.astimezone(zone).date()
        last = await self._database.read(digests.last_claim, channel)
        if last and last.post_id is None:
            abandoned = now - last.claimed_at > LEASE
            resolved = await self._look_for_post(channel, last, release_if_absent=abandoned)
            return await self._publish(channel, due) if resolved or abandoned else Result.BUSY
        if last and (last.day >= day or (not due and last.claimed_at.astimezone(zone).date() == day)):
            return Result.ALREADY_POSTED

        sources = await sources_of(self._database, self._destination, self._defaults, channel)
        until = await self._database.write(digests.cut_off, sources)
        for source in sources:
            await self._settle(source)
        digest = await self._database.read(compose, self._archive, sources, last, until)
        if not digest.shown:
            return Result.QUIET
        # It may have been shared with outsiders while the bot was not listening.
        await self._destination.refresh(channel.key)
        refreshed = await self._database.read(find_channel, channel.key)
        if hindrance := self._hindrance(refreshed or channel):
            return hindrance
        digest = replace(digest, written=await self._writer.write(digest.shown))
        claim = Claim(day, covers_until=until, claimed_at=datetime.now(UTC))
        if not await self._database.write(digests.take, channel, claim, shown_in(digest), after=last):
            return Result.BUSY
        await self._post(channel, digest, claim)
        return Result.POSTED

    def _hindrance(self, channel: Channel) -> Result | None:
        if channel.standing not in (Standing.JOINED, None):
            return Result.CLOSED
        return None if Schedule.of(channel, self._defaults).on else Result.OFF

    async def _post(self, channel: Channel, digest: Digest, claim: Claim) -> None:
        try:
            post_id = await self._destination.post(digest, claim.day)
        except PostRefused:
            await self._database.write(digests.release, channel, claim)
            raise
        except UnbraidError:
            # If it is not there yet, it may still be on its way: the claim stays until its lease ends.
            if not await self._look_for_post(channel, claim, release_if_absent=False):
                raise
        else:
            await self._database.write(digests.confirm, channel, claim, post_id)

    async def _look_for_post(self, channel: Channel, claim: Claim, *, release_if_absent: bool) -> bool:
        post_id = await self._destination.find_post(channel.key, claim.day, claim.claimed_at - LEASE)
        if post_id:
            await self._database.write(digests.confirm, channel, claim, post_id)
        elif release_if_absent:
            await self._database.write(digests.release, channel, claim)
        return post_id is not None

    async def _mend(self, channel: Channel, post: Outdated) -> None:
        claim, post_id, shown = post.claim, post.claim.post_id or "", []
        try:
            sources = await sources_of(self._database, self._destination, self._defaults, channel)
            last = await self._database.read(digests.last_claim, channel, before=claim.day)
            digest = await self._database.read(compose, self._archive, sources, last, claim.covers_until)
            digest = replace(digest, written=await self._writer.cached(digest.shown))
            post_id, shown = await self._destination.mend(post_id, digest, claim.day), shown_in(digest)
        except PostGone:
            pass
        await self._database.write(digests.mended, channel, post, post_id, shown)


def report(results: Iterable[Result]) -> str:
    counts = ", ".join(f"{count} {result}" for result, count in Counter(results).items())
    return f"Digests: {counts or 'no channels'}."
