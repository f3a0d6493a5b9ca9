"""Keeps the bot listening to a homeserver, and answers its commands."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from aiohttp import web

from bot.adapters import Core
from bot.commands.access import Caller
from bot.commands.requests import OptOut
from bot.errors import UnbraidError
from bot.logs import log_failure
from bot.matrix import render
from bot.matrix.client import Homeserver, MatrixError, SignedOut
from bot.matrix.destination import MatrixDestination, transaction
from bot.matrix.names import name_people
from bot.matrix.rooms import ENCRYPTED, Rooms
from bot.matrix.timeline import STALE, Command, Timeline
from bot.store.directory import take_notice

log = logging.getLogger(__name__)

MOST_WAITING = 20
"""Commands beyond these get no answer."""

_SYNC_SECONDS = 30
_LONGEST_PAUSE_SECONDS = 30
_CANNOT_READ = (
    "This room is end-to-end encrypted, and I cannot read encrypted messages. "
    "I will not list its conversations or post digests here."
)


class MatrixAdapter:
    def __init__(self, core: Core) -> None:
        self._core, self._server = core, Homeserver(core.settings.matrix)
        self._rooms = Rooms(core.settings, core.database, self._server)
        self._timeline = Timeline(core, self._server, self._rooms)
        self._desk = core.desk(self._rooms)
        self.destination = MatrixDestination(self._server, self._rooms)
        self._commands: asyncio.Queue[Command] = asyncio.Queue()
        self._news = asyncio.Event()

    async def sign_in(self) -> None:
        """Left to the first call, so that a homeserver in trouble cannot keep Slack from starting."""

    async def look_up_names(self) -> None:
        try:
            await name_people(self._core.database, self._server)
        except UnbraidError as error:
            log_failure(log, "Could not look up names", error)

    def add_routes(self, server: web.Application) -> None:
        """It needs none."""

    async def aclose(self) -> None:
        await self._server.aclose()

    async def listen(self, ready: Callable[[], None]) -> None:
        # Apart, since posting can wait minutes for a rate limit.
        talking = [asyncio.create_task(self._answer_commands()), asyncio.create_task(self._tend())]
        try:
            await self._follow(ready)
        finally:
            for task in talking:
                task.cancel()

    async def _follow(self, ready: Callable[[], None]) -> None:
        joined_at, listening, pause = None, False, 1
        while True:
            try:
                if joined_at is None or time.monotonic() - joined_at > self._rooms.retry_seconds:
                    await self._server.me()
                    await self._rooms.join_all()
                    joined_at = time.monotonic()
                for command in await self._timeline.sync(_SYNC_SECONDS * listening):
                    self._accept(command)
                await self._timeline.read_history()
            except SignedOut:
                raise
            except Exception as error:
                log_failure(log, f"Could not read from Matrix; trying again in {pause} s", error)
                await asyncio.sleep(pause)
                pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
                continue
            pause = 1
            self._news.set()
            if not listening:
                log.info(
                    "Following %d Matrix rooms as %s.",
                    len(await self._rooms.followed()),
                    await self._server.me(),
                )
                listening = True
                ready()

    def _accept(self, command: Command) -> None:
        """A wish to be forgotten holds however late it is heard."""
        fresh = datetime.now(UTC) - command.posted.message.time < STALE
        if isinstance(command.request, OptOut) or (fresh and self._commands.qsize() < MOST_WAITING):
            self._commands.put_nowait(command)

    async def _answer_commands(self) -> None:
        while True:
            posted, request = await self._commands.get()
            message, room = posted.message, posted.channel
            answer = await self._desk.answer(Caller(message.user, room), request)
            try:
                content = render.reply(answer, self._rooms.command, datetime.now(UTC))
                relation = {"m.in_reply_to": {"event_id": message.id}}
                thread = {"rel_type": "m.thread", "event_id": message.thread} if message.thread else {}
                await self._server.send(
                    room.id, content | {"m.relates_to": relation | thread}, transaction(message.id)
                )
            except Exception as error:
                log_failure(log, f"Could not answer in {room.id}", error)

    async def _tend(self) -> None:
        while await self._news.wait():
            self._news.clear()
            try:
                await self._post_notices()
                await self.look_up_names()
            except Exception as error:
                log_failure(log, "Could not look after the Matrix rooms", error)

    async def _post_notices(self) -> None:
        for room, channel in (await self._rooms.followed()).items():
            if due := channel.notice_due:
                text = _CANNOT_READ if due == ENCRYPTED else self._core.welcome(self._rooms.command)
                with _unless_refused():
                    await self._server.send(room, render.notice(text), transaction(room, due))
                await self._core.database.write(take_notice, channel)


@contextmanager
def _unless_refused() -> Iterator[None]:
    try:
        yield
    except MatrixError as error:
        if error.may_pass:
            raise
        log_failure(log, "Could not post a notice", error)
