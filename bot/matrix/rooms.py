"""Which rooms the bot follows, and what it knows about them. An account's other rooms are never read."""

import logging
import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection

from bot.events import ChannelKey, storable
from bot.logs import log_failure
from bot.matrix.addresses import is_listed, room_address
from bot.matrix.client import Homeserver, MatrixError
from bot.matrix.links import PLATFORM
from bot.matrix.translate import WORKSPACE, Payload, key_of, part, power_of
from bot.settings import Settings
from bot.store import scans
from bot.store.database import Database
from bot.store.directory import (
    Audience,
    Channel,
    Standing,
    ask_for_notice,
    change_channel,
    channels_of,
    ensure_channel,
    find_channel,
)
from bot.store.scans import Gap, Purpose

log = logging.getLogger(__name__)

WELCOME, ENCRYPTED = "welcome", "encrypted"
WATCHED_STATE = {
    f"m.room.{kind}"
    for kind in ("name", "canonical_alias", "join_rules", "history_visibility", "encryption", "tombstone")
}

_ROOM_ID = re.compile(r"![!-~]{1,254}")
_MODERATOR = 50
_RETRY_SECONDS, _SOON_SECONDS = 3600, 60
_SCHEDULE = ("digest_on", "digest_time", "digest_zone", "digest_days")


class Rooms:
    invitation = "My operator chooses the rooms that I read."
    replies_in_public = True

    def __init__(self, settings: Settings, database: Database, server: Homeserver) -> None:
        self._settings, self._database, self._server = settings, database, server
        self.command = settings.matrix.command
        self._addresses = [room_address(name) for name in settings.matrix.rooms]
        self.retry_seconds = _RETRY_SECONDS
        """How soon `join_all` should be called again."""
        self._awaited: dict[str, dict[str, Any]] = {}
        """Rooms that would not let the bot in, with what to note about each once it is invited."""

    async def followed(self) -> dict[str, Channel]:
        known = await self._database.read(channels_of, PLATFORM, [WORKSPACE])
        return {each.key.id: each for each in known if each.standing not in (Standing.LEFT, None)}

    async def join_all(self) -> None:
        """Follow the configured rooms, and stop following those that the settings no longer admit."""
        for channel in (await self.followed()).values():
            by = channel.admitted_by or ""
            if by in self._addresses or (
                by.startswith("@") and is_listed(by, self._settings.matrix.invites_from)
            ):
                await self.refresh(channel.key)
            else:
                await self.left(channel.key)
        self.retry_seconds = _RETRY_SECONDS
        for room, noted in list(self._awaited.items()):
            if noted["admitted_by"].startswith("@") or "predecessor" in noted:
                await self._join(room, noted, noted["admitted_by"] * noted["admitted_by"].startswith("@"))
        admitted = {channel.admitted_by for channel in (await self.followed()).values()}
        for address in self._addresses:
            if address not in admitted:
                await self._join(address, {"admitted_by": address})

    async def consider(self, room: str, invitation: list[Payload]) -> None:
        me = await self._server.me()
        invite = next(
            (
                each
                for each in invitation
                if each.get("type") == "m.room.member" and each.get("state_key") == me
            ),
            {},
        )
        inviter = str(invite.get("sender", ""))
        if room in self._awaited:
            await self._join(room, self._awaited[room], inviter)
        elif is_listed(inviter, self._settings.matrix.invites_from) and not part(invite, "content").get(
            "is_direct"
        ):
            await self._join(room, {"admitted_by": inviter}, inviter)
        else:
            log.info("Ignored an invitation from %r: not in MATRIX_INVITES_FROM, or a direct chat.", inviter)

    async def left(self, key: ChannelKey) -> None:
        if channel := await self._database.read(find_channel, key):
            await self._database.write(change_channel, channel, standing=Standing.LEFT)
            if channel.admitted_by in self._addresses:
                self._awaited[key.id] = {"admitted_by": channel.admitted_by}

    async def refresh(self, key: ChannelKey, predecessor: str | None = None, **noted: Any) -> None:
        try:
            state = {
                kind.removeprefix("m.room."): await self._server.state(key.id, kind) for kind in WATCHED_STATE
            }
            creation = await self._server.state(key.id, "m.room.create", whole=True)
        except MatrixError as error:
            if error.code != "M_FORBIDDEN":
                raise
            await self.left(key)
            return
        if predecessor and part(part(creation, "content"), "predecessor").get("room_id") != predecessor:
            log.warning("Not following %r: it does not say that it replaces %s.", key.id, predecessor)
            return
        creator = creation.get("sender") or creation.get("creator")
        channel = await self._database.write(self._note, key, state, noted | {"creator": creator})
        successor = state["tombstone"].get("replacement_room")
        if channel and isinstance(successor, str) and _ROOM_ID.fullmatch(successor):
            known = await self._database.read(find_channel, key_of(successor))
            if not (known and known.standing):
                inherited = {name: getattr(channel, name) for name in ("admitted_by", *_SCHEDULE)}
                tombstone = await self._server.state(key.id, "m.room.tombstone", whole=True)
                await self._join(
                    successor, inherited | {"predecessor": key.id}, tombstone.get("sender") or ""
                )

    async def check_members(self, channel: ChannelKey) -> None:
        """Only a member can type in a room, and no other room is ever shown."""

    async def is_admin(self, channel: ChannelKey, user: str) -> bool:
        levels = await self._server.state(channel.id, "m.room.power_levels")
        if power_of(user, levels) >= _MODERATOR:
            return True
        # From room version 12 on, creators outrank everyone without being listed.
        creation = await self._server.state(channel.id, "m.room.create", whole=True)
        version = str(part(creation, "content").get("room_version", ""))
        creators = [creation.get("sender"), *part(creation, "content").get("additional_creators", ())]
        return version.isdigit() and int(version) >= 12 and user in creators

    async def _join(self, address: str, noted: dict[str, Any], member: str = "") -> None:
        """`member` is someone whose server is in the room."""
        try:
            room = await self._server.join(address, member.partition(":")[2])
        except MatrixError as error:
            log_failure(log, "Could not join a room; check its name, or invite me", error)
            self.retry_seconds = _SOON_SECONDS if error.may_pass else self.retry_seconds
            with suppress(MatrixError):
                self._awaited[await self._server.resolve(address)] = noted
        else:
            self._awaited.pop(room, None)
            await self.refresh(key_of(room), **noted)

    def _note(
        self, connection: Connection, key: ChannelKey, state: dict[str, Payload], noted: dict[str, Any]
    ) -> Channel | None:
        channel, now = ensure_channel(connection, key), datetime.now(UTC)
        new = channel.standing in (Standing.LEFT, None)
        if new and "admitted_by" not in noted:
            # A former member can still read a room's state.
            return None
        standing = Standing.JOINED
        if state["tombstone"].get("replacement_room"):
            standing = Standing.ARCHIVED
        elif state["encryption"]:
            standing = Standing.ENCRYPTED
        if standing is not Standing.ARCHIVED:
            ask_for_notice(connection, key, ENCRYPTED if standing is Standing.ENCRYPTED else WELCOME)
        if new:
            scans.plan(connection, channel, Purpose.HISTORY, Gap(now - self._settings.history, now))
        open_past = state["history_visibility"].get("history_visibility", "shared") in (
            "shared",
            "world_readable",
        )
        public = open_past and state["join_rules"].get("join_rule") == "public"
        name = (
            storable(str(state["name"].get("name") or state["canonical_alias"].get("alias") or ""))
            or channel.name
        )
        audience = Audience.PUBLIC if public else Audience.PRIVATE
        return change_channel(connection, channel, name=name, standing=standing, audience=audience, **noted)
