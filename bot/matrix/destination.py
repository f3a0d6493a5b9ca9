"""Posts digests to Matrix."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta

from nio import Api

from bot.digest.content import Digest
from bot.digest.destination import ChannelClosed, PostGone, PostRefused
from bot.events import ChannelKey
from bot.matrix import render
from bot.matrix.client import Homeserver, MatrixError, SignedOut
from bot.matrix.links import PLATFORM
from bot.matrix.rooms import Rooms
from bot.matrix.translate import OURS, WORKSPACE, part, time_of

_STILL_NEWS = timedelta(hours=24)


def transaction(*purpose: object) -> str:
    """The server publishes a post only once for each."""
    return hashlib.sha256(repr(purpose).encode()).hexdigest()[:32]


class MatrixDestination:
    platform = PLATFORM

    def __init__(self, server: Homeserver, rooms: Rooms) -> None:
        self._server, self._rooms = server, rooms

    async def workspaces(self) -> list[str]:
        return [WORKSPACE]

    async def refresh(self, channel: ChannelKey) -> None:
        if channel.id not in await self._rooms.followed():
            raise ChannelClosed("It is not a room that the bot follows.")
        await self._rooms.refresh(channel)

    async def has_outsiders(self, channel: ChannelKey) -> bool:
        """Anyone at all can read a public room."""
        return False

    async def post(self, digest: Digest, day: date) -> str:
        return await self._post(digest, day, transaction(digest.channel.id, day))

    async def find_post(self, channel: ChannelKey, day: date, since: datetime) -> str | None:
        with _in_room():
            async for page in self._server.pages(channel.id, senders=[await self._server.me()]):
                for event in page["chunk"]:
                    if time_of(event) < since:
                        return None
                    if part(part(event, "content"), OURS).get("day") == day.isoformat():
                        return str(event["event_id"])
        return None

    async def mend(self, post_id: str, digest: Digest, day: date) -> str:
        """An edit would leave the old text readable, so this removes the post and, if recent, posts anew."""
        with _in_room():
            why = "It quoted a message that has been changed or erased."
            await self._server.call(
                "a redaction", Api.room_redact, digest.channel.id, post_id, transaction(post_id), why
            )
        if not digest.shown or datetime.now(UTC) - digest.now > _STILL_NEWS:
            return post_id
        return await self._post(digest, day, transaction("instead of", post_id))

    async def _post(self, digest: Digest, day: date, once: str) -> str:
        with _in_room():
            return await self._server.send(
                digest.channel.id, render.digest(digest, day, self._rooms.command), once
            )


@contextmanager
def _in_room() -> Iterator[None]:
    try:
        yield
    except SignedOut as error:
        raise PostRefused(str(error)) from None
    except MatrixError as error:
        if error.code is None:
            raise
        kind = {"M_FORBIDDEN": ChannelClosed, "M_NOT_FOUND": PostGone}.get(error.code, PostRefused)
        raise kind(str(error)) from None
