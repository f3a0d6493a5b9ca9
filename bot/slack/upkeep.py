"""What the bot does for each workspace in the background, away from the path that acknowledges events."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

from sqlalchemy import Connection

from bot.adapters import Core
from bot.logs import log_failure
from bot.slack.catching_up import Scanner, plan_review
from bot.slack.client import SlackError
from bot.slack.destination import SlackDestination
from bot.slack.directory import Directory
from bot.slack.installations import Installations
from bot.slack.links import PLATFORM
from bot.store.directory import READABLE, Channel, Standing, change_channel, channels_to_tend, take_notice
from bot.store.people import doubt_members
from bot.store.scans import DEAF_AFTER
from bot.store.workspaces import find_workspace, note_workspace

log = logging.getLogger(__name__)

RETRY_SECONDS = 15.0

_BEAT_SECONDS = 30
_REST_SECONDS = 0.5
_REVIEW_SECONDS = 6 * 3600
_REVOKED = ("token_revoked", "account_inactive")


class Upkeep:
    def __init__(
        self, core: Core, installations: Installations, directory: Directory, destination: SlackDestination
    ) -> None:
        self._core, self._database, self._installations = core, core.database, installations
        self._directory, self._destination = directory, destination
        self._scanner = Scanner(core.database, installations, directory, core.intake)
        self._tasks: dict[str, list[asyncio.Task[None]]] = {}
        self._alarms: dict[str, list[asyncio.Event]] = {}
        self._reviewed_at: dict[str, float] = {}
        self._unreconciled: set[str] = set()
        self._beat_now = asyncio.Event()

    def wake(self, workspace: str) -> None:
        for alarm in self._alarms.get(workspace, ()):
            alarm.set()

    def look_for_workspaces(self) -> None:
        self._beat_now.set()

    async def resume(self, workspace: str | None = None, *, after_outage: bool) -> None:
        """Events of one workspace, or of all, may have been missed: doubt memberships, and catch up."""
        for each in [workspace] if workspace else await self._installations.workspaces():
            await self._database.write(self._plan, each, after_outage)
            self._reviewed_at[each] = time.monotonic()
            self._unreconciled.add(each)
            self.wake(each)

    async def run(self, connected: Callable[[], Awaitable[bool]]) -> None:
        try:
            while True:
                self._beat_now.clear()
                try:
                    await self._beat(await connected())
                except Exception as error:
                    log_failure(log, "Could not look after the Slack workspaces", error)
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._beat_now.wait(), _BEAT_SECONDS)
        finally:
            await asyncio.gather(*map(self._stop, list(self._tasks)))

    async def _beat(self, connected: bool) -> None:
        served = await self._installations.workspaces()
        for workspace in self._tasks.keys() - served:
            await self._stop(workspace)
        for workspace in served:
            heard_at = (await self._database.read(find_workspace, PLATFORM, workspace)).heard_at
            deaf = heard_at is None or datetime.now(UTC) - heard_at > DEAF_AFTER
            stale = time.monotonic() - self._reviewed_at.get(workspace, -_REVIEW_SECONDS) >= _REVIEW_SECONDS
            if not connected:
                await self._database.write(doubt_members, PLATFORM, workspace)
            elif deaf or stale:
                await self.resume(workspace, after_outage=deaf)
            else:
                await self._database.write(note_workspace, PLATFORM, workspace, heard_at=datetime.now(UTC))
            if workspace not in self._tasks:
                self._start(workspace)

    def _plan(self, connection: Connection, workspace: str, after_outage: bool) -> None:
        now, heard_at = datetime.now(UTC), find_workspace(connection, PLATFORM, workspace).heard_at
        deaf = heard_at and (after_outage or now - heard_at > DEAF_AFTER)
        plan_review(connection, workspace, self._core.settings.history, heard_at if deaf else None)
        doubt_members(connection, PLATFORM, workspace)
        note_workspace(connection, PLATFORM, workspace, heard_at=now)

    def _start(self, workspace: str) -> None:
        chores: dict[str, Callable[[str], Awaitable[bool | None]]] = {
            "look up its channels": self._tend_channels,
            "look up names": self._directory.name_people,
            "read history": partial(self._scanner.read_page, threads=False),
            "read threads": partial(self._scanner.read_page, threads=True),
        }
        self._alarms[workspace] = alarms = [asyncio.Event() for _ in chores]
        self._tasks[workspace] = [
            asyncio.create_task(self._keep_at(workspace, *chore, alarm))
            for chore, alarm in zip(chores.items(), alarms, strict=True)
        ]

    async def _stop(self, workspace: str) -> None:
        tasks = self._tasks.pop(workspace)
        del self._alarms[workspace]
        self._reviewed_at.pop(workspace, None)
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)

    async def _keep_at(
        self, workspace: str, what: str, chore: Callable[[str], Awaitable[bool | None]], alarm: asyncio.Event
    ) -> None:
        """A chore that did something may have made work for the others."""
        while True:
            alarm.clear()
            try:
                if await chore(workspace):
                    self.wake(workspace)
                    continue
            except Exception as error:
                log_failure(log, f"Could not {what} for {workspace}", error)
                if isinstance(error, SlackError) and error.code in _REVOKED:
                    with suppress(Exception):
                        await self._installations.remove(workspace, time.time())
                await asyncio.sleep(getattr(error, "retry_after", 0) or RETRY_SECONDS)
                continue
            await asyncio.sleep(_REST_SECONDS)
            with suppress(TimeoutError):
                await asyncio.wait_for(alarm.wait(), 2 * _BEAT_SECONDS)

    async def _tend_channels(self, workspace: str) -> bool:
        if workspace in self._unreconciled:
            await self._directory.reconcile(workspace)
            self._unreconciled.discard(workspace)
            return True
        waiting, failure = await self._database.read(channels_to_tend, PLATFORM, workspace), None
        for channel in waiting:
            try:
                await self._tend(channel)
                self.wake(workspace)
            except SlackError as error:
                if error.may_pass:
                    raise
                failure = error
        if failure:
            raise failure
        return bool(waiting)

    async def _tend(self, channel: Channel) -> None:
        if channel.audience is None:
            channel = await self._directory.refresh(channel.key) or channel
        if channel.standing in READABLE and not channel.members_checked_at:
            await self._directory.list_members(channel.key)
        if channel.notice_due and channel.standing != Standing.JOINED:
            await self._database.write(change_channel, channel, notice_due=None)
        elif channel.notice_due is not None and await self._database.write(take_notice, channel):
            try:
                await self._destination.say(channel.key, self._core.welcome(self._directory.command))
            except SlackError as error:
                if error.code and error.may_pass:
                    await self._database.write(change_channel, channel, notice_due=channel.notice_due)
                raise
