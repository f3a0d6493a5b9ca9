"""Asks Slack about channels and people, and keeps the store in step."""

import time
from datetime import UTC, datetime

from slack_sdk.web.async_client import AsyncWebClient
from sqlalchemy import Connection

from bot.events import ChannelKey, is_called, storable
from bot.settings import Settings
from bot.slack.client import SlackError, calling_slack, every
from bot.slack.installations import Installations
from bot.slack.links import PLATFORM
from bot.slack.translate import Payload, display_name
from bot.store import people, scans
from bot.store.database import Database
from bot.store.directory import (
    READABLE,
    Audience,
    Channel,
    Standing,
    change_channel,
    channels_of,
    ensure_channel,
    find_channel,
)
from bot.store.scans import Gap, Purpose

_PAGE = 500
_VERDICT_SECONDS = 300
_UNKNOWABLE = ("user_not_found", "user_not_visible")


class Directory:
    invitation = "To add me to one, type `/invite @Unbraid` in it."
    replies_in_public = False

    def __init__(self, settings: Settings, database: Database, installations: Installations) -> None:
        self._settings, self._database, self._installations = settings, database, installations
        self.command = settings.slack.command
        self._verdicts: dict[ChannelKey, tuple[float, bool]] = {}

    async def may_read(self, key: ChannelKey) -> bool:
        """Whether the operator allows it. That can depend on a name, which events do not carry."""
        if self._is_allowed(key, None):
            return True
        checked_at, allowed = self._verdicts.get(key, (None, False))
        if checked_at is None or time.monotonic() - checked_at > _VERDICT_SECONDS:
            allowed = self._is_allowed(key, (await self._describe(key)).get("name"))
            self._verdicts[key] = time.monotonic(), allowed
        return allowed

    def renamed(self, key: ChannelKey) -> None:
        self._verdicts.pop(key, None)

    async def refresh(self, key: ChannelKey) -> Channel | None:
        return await self._database.write(self._note, key, await self._describe(key))

    async def check_members(self, channel: ChannelKey) -> None:
        found = await self.refresh(channel)
        if found and found.standing in READABLE:
            await self.list_members(channel)

    async def list_members(self, key: ChannelKey) -> None:
        asked_at = datetime.now(UTC)
        await self._database.write(people.replace_members, key, await self._members(key), asked_at)

    async def reconcile(self, workspace: str) -> None:
        """Find every channel that the bot is in, and notice those that it no longer is."""
        joined = await joined_channels(await self._installations.client(workspace), workspace)
        listed = {ChannelKey(PLATFORM, workspace, each["id"]): each for each in joined}
        for key, description in listed.items():
            await self._database.write(self._note, key, description)
        for channel in await self._database.read(channels_of, PLATFORM, [workspace]):
            if channel.key not in listed and channel.standing != Standing.LEFT:
                await self.refresh(channel.key)

    async def is_admin(self, channel: ChannelKey, user: str) -> bool:
        person = await self._person(channel.workspace, user)
        # A stranger's flags are about their own workspace.
        grid = person.get("enterprise_user") or {}
        teams = [person.get("team_id", channel.workspace), grid.get("enterprise_id"), *grid.get("teams", ())]
        return channel.workspace in teams and bool(person.get("is_admin") or person.get("is_owner"))

    async def has_outsiders(self, key: ChannelKey) -> bool:
        description = await self._describe(key)
        if not description or _is_shared(description) or description.get("is_org_shared"):
            return True
        client, insiders = await self._installations.client(key.workspace), set()
        for team in await _teams(client, key.workspace):
            everyone = await every("members", client.users_list(limit=_PAGE, team_id=team))
            guest = ("is_restricted", "is_ultra_restricted", "is_stranger")
            insiders |= {each["id"] for each in everyone if not any(map(each.get, guest))}
        identity = await self._installations.identity(key.workspace)
        return not insiders >= set(await self._members(key)) - {identity and identity.user}

    async def name_people(self, workspace: str) -> None:
        """Until then, ids stand in."""
        while users := await self._database.read(people.unnamed_people, PLATFORM, workspace, _PAGE):
            for user in users:
                name = display_name(await self._person(workspace, user))
                await self._database.write(people.rename_person, PLATFORM, workspace, user, name)

    def _note(self, connection: Connection, key: ChannelKey, description: Payload) -> Channel | None:
        """A channel that the bot does not read gets no row."""
        name = storable(description.get("name") or "") or None
        direct = description.get("is_im") or description.get("is_mpim")
        if (
            not description
            or direct
            or not description.get("is_member", True)
            or not self._is_allowed(key, name)
        ):
            known = find_channel(connection, key)
            return known and change_channel(
                connection, known, standing=Standing.LEFT, audience=Audience.PRIVATE
            )
        channel, now = ensure_channel(connection, key), datetime.now(UTC)
        if channel.standing not in READABLE:
            scans.plan(connection, channel, Purpose.HISTORY, Gap(now - self._settings.history, now))
            channel = change_channel(connection, channel, members_checked_at=None)
        unshared = Audience.PRIVATE if description.get("is_private", True) else Audience.PUBLIC
        return change_channel(
            connection,
            channel,
            name=name or channel.name,
            standing=Standing.ARCHIVED if description.get("is_archived") else Standing.JOINED,
            audience=Audience.SHARED if _is_shared(description) else unshared,
            creator=description.get("creator"),
        )

    def _is_allowed(self, key: ChannelKey, name: str | None) -> bool:
        allowed = self._settings.slack.channels
        return not allowed or any(is_called(key, name, each) for each in allowed)

    async def _describe(self, key: ChannelKey) -> Payload:
        """Empty if the bot cannot see it. Direct messages need a scope that it lacks."""
        client = await self._installations.client(key.workspace)
        try:
            with calling_slack("the look-up of a channel"):
                return dict((await client.conversations_info(channel=key.id))["channel"])
        except SlackError as error:
            if error.code == "channel_not_found" or (
                error.code == "missing_scope" and key.id.startswith("D")
            ):
                return {}
            raise

    async def _members(self, key: ChannelKey) -> list[str]:
        client = await self._installations.client(key.workspace)
        return await every("members", client.conversations_members(channel=key.id, limit=_PAGE))

    async def _person(self, workspace: str, user: str) -> Payload:
        client = await self._installations.client(workspace)
        try:
            with calling_slack("the look-up of a user"):
                return dict((await client.users_info(user=user))["user"])
        except SlackError as error:
            if error.code in _UNKNOWABLE:
                return {"id": user}
            raise


async def joined_channels(client: AsyncWebClient, workspace: str) -> list[Payload]:
    kinds = "public_channel,private_channel"
    return [
        channel
        for team in await _teams(client, workspace)
        for channel in await every(
            "channels", client.users_conversations(types=kinds, limit=_PAGE, team_id=team)
        )
    ]


async def _teams(client: AsyncWebClient, workspace: str) -> list[str | None]:
    """An installation for a whole organisation must name a team in some calls."""
    if not workspace.startswith("E"):
        return [None]
    return [team["id"] for team in await every("teams", client.auth_teams_list())]


def _is_shared(description: Payload) -> bool:
    return bool(description.get("is_ext_shared") or description.get("is_pending_ext_shared"))
