"""Stores what happens in the followed rooms."""

import logging
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from nio import Api
from sqlalchemy import Connection

from bot.adapters import Core
from bot.commands.requests import OptOut, Request, parse
from bot.events import Deleted, Edited, Event, Posted
from bot.logs import log_failure
from bot.matrix.client import Homeserver, MatrixError
from bot.matrix.links import PLATFORM
from bot.matrix.rooms import WATCHED_STATE, Rooms
from bot.matrix.translate import WORKSPACE, Payload, display_names, part, time_of, translate
from bot.store import scans
from bot.store.directory import Channel
from bot.store.erasure import forget_person
from bot.store.history import message_edited_by
from bot.store.ingest import BATCH, store_events
from bot.store.people import opted_out, rename_person
from bot.store.scans import Gap, Purpose
from bot.store.workspaces import find_workspace, note_workspace

log = logging.getLogger(__name__)

MOST_HISTORY = 50_000
"""Events read on joining a room."""
STALE = timedelta(minutes=10)
"""A command that is older gets no answer."""


class Command(NamedTuple):
    posted: Posted
    request: Request


class _News(NamedTuple):
    events: list[Event]
    commands: list[Command]
    renamed: set[str]


class Timeline:
    def __init__(self, core: Core, server: Homeserver, rooms: Rooms) -> None:
        self._database, self._intake, self._server, self._rooms = core.database, core.intake, server, rooms
        self._history = core.settings.history

    async def sync(self, wait_seconds: int) -> list[Command]:
        """The position moves on in the same transaction that stores what came before it."""
        me, stored = await self._server.me(), await self._database.read(find_workspace, PLATFORM, WORKSPACE)
        # A position means nothing to another account.
        owner, _, position = (stored.position or "").partition(" ")
        since, heard_at = position if owner == me else None, stored.heard_at or datetime.now(UTC)
        answer = await self._server.sync(since, wait_seconds if since else 0)
        rooms, followed = part(answer, "rooms"), await self._rooms.followed()
        news, commands = _News([], [], set()), []
        for room, update in (part(rooms, "leave") | part(rooms, "join")).items():
            if (channel := followed.get(room)) and since:
                commands += await self._read_update(channel, update, since, heard_at, news)
                if room not in part(rooms, "join"):
                    await self._rooms.left(channel.key)
        for room, update in part(rooms, "invite").items():
            await self._rooms.consider(room, part(update, "invite_state").get("events", []))

        def commit(connection: Connection) -> None:
            _store(connection, news)
            now = datetime.now(UTC)
            if owner and not since:
                for channel in followed.values():
                    scans.plan(connection, channel, Purpose.HISTORY, Gap(heard_at, now))
            note_workspace(
                connection, PLATFORM, WORKSPACE, position=f"{me} {answer['next_batch']}", heard_at=now
            )

        await self._database.write(commit)
        await self._intake.note(news.events)
        # A room that was just joined comes with its recent past.
        return [each for each in commands + news.commands if each.posted.message.time > heard_at - STALE]

    async def read_history(self) -> None:
        """Of the rooms that were just joined."""
        waiting = await self._database.read(scans.scans_for, PLATFORM, Purpose.HISTORY)
        followed = (
            {channel.id: channel for channel in (await self._rooms.followed()).values()} if waiting else {}
        )
        for scan in waiting:
            if channel := followed.get(scan.channel_id):
                await self._read_back_to(channel, scan.oldest)
            await self._database.write(scans.narrow, scan, None)

    async def _read_back_to(self, channel: Channel, oldest: datetime) -> None:
        found: list[Payload] = []
        try:
            async for page in self._server.pages(channel.key.id):
                recent = [event for event in page["chunk"] if time_of(event) >= oldest]
                found += recent
                if (page["chunk"] and not recent) or len(found) >= MOST_HISTORY:
                    break
        except MatrixError as error:
            if error.may_pass:
                raise
            log_failure(log, f"Could not read the history of {channel.key.id}", error)
        # Oldest first, so that each edit finds its message.
        found.reverse()
        for start in range(0, len(found), BATCH):
            await self._store_now(channel, found[start : start + BATCH], oldest)

    async def _read_update(
        self, channel: Channel, update: Payload, since: str, heard_at: datetime, news: _News
    ) -> list[Command]:
        """Adds the latest events to `news`. Any gap before them is stored at once; returns its commands."""
        timeline, state = part(update, "timeline"), part(update, "state").get("events", [])
        events, commands = timeline.get("events", []), []
        oldest = max(filter(None, [heard_at - self._history, channel.forgotten_at]))
        if timeline.get("limited"):
            try:
                async for page in self._server.pages(
                    channel.key.id, since, timeline.get("prev_batch"), forwards=True
                ):
                    commands += await self._store_now(channel, page["chunk"], oldest)
            except MatrixError as error:
                if error.may_pass:
                    raise
                log_failure(log, f"Could not fill a gap in {channel.key.id}", error)
                await self._database.write(
                    scans.plan, channel, Purpose.LOST, Gap(heard_at, datetime.now(UTC))
                )
        await self._gather(channel, events, oldest, news)
        if any(event.get("type") in WATCHED_STATE for event in state + events):
            await self._rooms.refresh(channel.key)
        return commands

    async def _store_now(self, channel: Channel, events: list[Payload], oldest: datetime) -> list[Command]:
        news = _News([], [], set())
        await self._gather(channel, events, oldest, news)
        await self._database.write(_store, news)
        await self._intake.note(news.events)
        return news.commands

    async def _gather(self, channel: Channel, events: list[Payload], oldest: datetime, news: _News) -> None:
        news.renamed.update(display_names(events))
        for raw in events:
            event = translate(channel.key.id, raw)
            if isinstance(event, Posted) and (request := self._request_in(event)):
                news.commands.append(Command(event, request))
            elif event and not (isinstance(event, Posted) and event.message.time < oldest):
                news.events.append(event)
            if isinstance(event, Deleted) and (
                edited := await self._database.read(message_edited_by, channel, event.id)
            ):
                news.events.append(await self._without_edit(channel, edited, time_of(raw)))

    def _request_in(self, event: Posted) -> Request | None:
        message = event.message
        first, *rest = message.text.split(maxsplit=1)
        if event.from_bot or first.lower() != self._rooms.command.lower():
            return None
        return parse("".join(rest), message.reply_to or message.thread)

    async def _without_edit(self, channel: Channel, message: str, when: datetime) -> Event:
        """The edit that gave the message its text was deleted, so it goes back to the version before."""
        room = channel.key.id
        try:
            raw = await self._server.call("a message", Api.room_get_event, room, message)
        except MatrixError as error:
            if error.may_pass:
                raise
            return Deleted(channel.key, message)
        original, bundled = (
            translate(room, raw),
            part(part(part(raw, "unsigned"), "m.relations"), "m.replace"),
        )
        if not isinstance(original, Posted):
            return Deleted(channel.key, message)
        edit = translate(room, bundled) if "content" in bundled else None
        if isinstance(edit, Edited) and edit.user == original.message.user:
            return replace(edit, time=when)
        return Edited(channel.key, message, original.message.user, original.message.text, when)


def _store(connection: Connection, news: _News) -> None:
    store_events(connection, news.events)
    for user in sorted(news.renamed):
        rename_person(connection, PLATFORM, WORKSPACE, user, None)
    # Here, and not only when it is answered, so that no restart can lose it.
    for posted, _ in (command for command in news.commands if command.request == OptOut()):
        undone_at = opted_out(connection, posted.channel).get(posted.message.user)
        if undone_at is None or undone_at < posted.message.time:
            forget_person(connection, PLATFORM, WORKSPACE, posted.message.user)
