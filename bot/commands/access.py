"""Who may see and change what. Every command goes through here."""

import asyncio
import logging
from typing import NamedTuple, Protocol

from bot.commands.replies import Refused
from bot.events import ChannelKey
from bot.logs import log_failure
from bot.store.database import Database
from bot.store.directory import Channel, Standing, channels_of, find_channel
from bot.store.people import channels_with_member

log = logging.getLogger(__name__)

_CHECK_SECONDS = 10


class Gatekeeper(Protocol):
    """A platform's side of it."""

    command: str
    """As it is typed."""
    invitation: str
    """How to add the bot to a channel."""
    replies_in_public: bool
    """If so, a command shows only the channel that it is typed in."""

    async def check_members(self, channel: ChannelKey) -> None:
        """Bring the store's facts about the channel and its members up to date."""

    async def is_admin(self, channel: ChannelKey, user: str) -> bool: ...


class Caller(NamedTuple):
    user: str
    here: ChannelKey
    """Where they typed, or the channel that a button names. It may be one that the bot knows nothing of."""


class Access:
    def __init__(self, database: Database, gatekeeper: Gatekeeper) -> None:
        self._database, self._gatekeeper = database, gatekeeper

    async def everywhere(self, caller: Caller) -> list[Channel]:
        """The channels that the caller is known to be in now."""
        if self._gatekeeper.replies_in_public:
            here = await self._database.read(find_channel, caller.here)
            return [here] if here else []
        return await self._database.read(
            channels_with_member, caller.here.platform, caller.here.workspace, caller.user
        )

    async def here(self, caller: Caller) -> Channel:
        if channel := await self._if_member(caller, caller.here):
            return channel
        known = await self._database.read(find_channel, caller.here)
        if known and known.standing == Standing.JOINED and not known.members_checked_at:
            raise Refused("I cannot tell who is in this channel just now. Please try again in a minute.")
        raise Refused(f"I only show channels that we are both in. {self._gatekeeper.invitation}")

    async def named(self, caller: Caller, name: str) -> Channel:
        """The refusal is the same whether or not such a channel exists."""
        known = await self._database.read(channels_of, caller.here.platform, [caller.here.workspace])
        for each in (each for each in known if each.is_called(name)):
            if channel := await self._if_member(caller, each.key):
                return channel
        if self._gatekeeper.replies_in_public:
            raise Refused("Everyone here sees my replies, so I only show this room.")
        raise Refused(f"I know of no such channel that we are both in. {self._gatekeeper.invitation}")

    async def is_admin(self, caller: Caller) -> bool:
        return await self._gatekeeper.is_admin(caller.here, caller.user)

    async def _if_member(self, caller: Caller, key: ChannelKey) -> Channel | None:
        async def known() -> Channel | None:
            return next((each for each in await self.everywhere(caller) if each.key == key), None)

        if channel := await known():
            return channel
        try:
            await asyncio.wait_for(self._gatekeeper.check_members(key), _CHECK_SECONDS)
        except Exception as error:
            log_failure(log, f"Could not check the members of {key.id}", error)
        return await known()
