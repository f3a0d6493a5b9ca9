"""What `unbraid doctor` checks of Matrix."""

from collections.abc import AsyncIterator
from contextlib import aclosing

from nio import Api

from bot.doctor import Finding, Level
from bot.matrix.addresses import room_address
from bot.matrix.client import Homeserver, MatrixError
from bot.matrix.translate import part, power_of
from bot.settings import MatrixSettings


async def check_matrix(settings: MatrixSettings) -> AsyncIterator[Finding]:
    async with aclosing(Homeserver(settings)) as server:
        me = await server.me()
        yield Finding(Level.OK, f"signed in as {me}")
        if not (settings.rooms or settings.invites_from):
            yield Finding(Level.FAIL, "no room is chosen. Set MATRIX_ROOMS, or MATRIX_INVITES_FROM.")
        joined = (await server.call("the joined rooms", Api.joined_rooms))["joined_rooms"]
        for address in map(room_address, settings.rooms):
            try:
                yield await _check_room(server, me, address, joined)
            except MatrixError as error:
                yield Finding(Level.FAIL, f"{error} Check that room's name in MATRIX_ROOMS.")


async def _check_room(server: Homeserver, me: str, address: str, joined: list[str]) -> Finding:
    room = await server.resolve(address)
    if room not in joined:
        return Finding(
            Level.WARNING, f"not in {address} yet. `unbraid run` joins it; if it is private, invite {me}."
        )
    if await server.state(room, "m.room.encryption"):
        return Finding(
            Level.FAIL, f"{address} is encrypted, and cannot be read. Take it out of MATRIX_ROOMS."
        )
    if await server.state(room, "m.room.tombstone"):
        return Finding(
            Level.WARNING, f"{address} was replaced. The bot follows; name the new room in MATRIX_ROOMS."
        )
    levels = await server.state(room, "m.room.power_levels")
    needed = part(levels, "events").get("m.room.message", levels.get("events_default", 0))
    if power_of(me, levels) < int(needed or 0):
        return Finding(Level.FAIL, f"may not post in {address}. Ask a moderator for power level {needed}.")
    return Finding(Level.OK, f"in {address}")
