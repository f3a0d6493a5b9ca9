"""Acts on Slack's events."""

import logging
import time
from datetime import UTC, datetime

from sqlalchemy import Connection

from bot.adapters import Core
from bot.events import ChannelKey, Event, Posted, Reacted, Reaction, storable
from bot.slack.catching_up import WELCOME
from bot.slack.directory import Directory
from bot.slack.installations import Installations
from bot.slack.links import PLATFORM
from bot.slack.translate import Identity, Payload, display_name, time_of, translate
from bot.slack.upkeep import Upkeep
from bot.store.directory import (
    Audience,
    Standing,
    ask_for_notice,
    change_channel,
    find_channel,
    workspaces_in,
)
from bot.store.erasure import forget_channel
from bot.store.moves import change_id
from bot.store.people import note_member, rename_person

log = logging.getLogger(__name__)

# Events come in any order, so an empty audience has the channel looked up. What ends access counts at once.
_CHANGES: dict[str, Payload] = {
    "channel_archive": {"audience": None},
    "channel_left": {"standing": Standing.LEFT, "audience": None, "members_checked_at": None},
    "channel_deleted": {"standing": Standing.LEFT},
    "channel_shared": {"audience": Audience.SHARED},
    "channel_unshared": {"audience": None, "members_checked_at": None},
    "channel_unarchive": {"audience": None, "members_checked_at": None},
    "channel_convert_to_private": {"audience": None},
    "channel_convert_to_public": {"audience": None},
}


class Events:
    def __init__(
        self, core: Core, installations: Installations, directory: Directory, upkeep: Upkeep
    ) -> None:
        self._database, self._intake = core.database, core.intake
        self._retention_days = core.settings.retention_days
        self._installations, self._directory, self._upkeep = installations, directory, upkeep

    async def take(self, body: Payload) -> None:
        """Returns once whatever the event changes is stored."""
        # In a Slack Connect channel `team_id` can be the other side's; the authorization is ours.
        ours = (body.get("authorizations") or [body])[0]
        identity = await self._installations.identity(ours.get("team_id"), ours.get("enterprise_id"))
        event = body.get("event") or {"type": body["type"]}
        if event["type"] == "app_uninstalled" or (
            event["type"] == "tokens_revoked" and event["tokens"].get("bot")
        ):
            # Also from a workspace that the operator no longer admits.
            workspace = (
                identity.workspace if identity else ours.get("team_id") or ours.get("enterprise_id") or ""
            )
            await self._installations.remove(workspace, body.get("event_time") or time.time())
            self._upkeep.look_for_workspaces()
            return
        for each in await self._readers(body, event, identity):
            await self._handle(event, each)
            self._upkeep.wake(each.workspace)

    async def _readers(self, body: Payload, event: Payload, identity: Identity | None) -> list[Identity]:
        """A shared channel's message comes once, however many of its workspaces the bot serves."""
        readers, channel = [identity], event.get("channel") or event.get("item", {}).get("channel")
        if body.get("is_ext_shared_channel") and event["type"].startswith(
            ("message", "reaction_", "member_")
        ):
            workspaces = await self._database.read(workspaces_in, PLATFORM, channel)
            readers += [await self._installations.identity(each) for each in workspaces]
        return list(dict.fromkeys(filter(None, readers)))

    async def _handle(self, event: Payload, identity: Identity) -> None:
        workspace = identity.workspace

        def key(channel: str) -> ChannelKey:
            return ChannelKey(PLATFORM, workspace, channel)

        match kind := event["type"].replace("group_", "channel_"):
            case "message":
                await self._message(event, identity)
            case "reaction_added" | "reaction_removed" if event["item"].get("type") == "message":
                await self._reaction(key(event["item"]["channel"]), event, present=kind == "reaction_added")
            case "member_joined_channel" if event["user"] == identity.user:
                if await self._directory.may_read(key(event["channel"])):
                    await self._database.write(_invited, key(event["channel"]))
            case "member_left_channel" if event["user"] == identity.user:
                await self._database.write(_change, key(event["channel"]), "channel_left")
            case "member_joined_channel" | "member_left_channel":
                await self._database.write(
                    _member, key(event["channel"]), event, kind == "member_joined_channel"
                )
            case "channel_rename":
                self._directory.renamed(key(event["channel"]["id"]))
                await self._database.write(_rename, key(event["channel"]["id"]), event["channel"]["name"])
            case "channel_id_changed":
                await self._database.write(
                    change_id, key(event["old_channel_id"]), key(event["new_channel_id"])
                )
            case "user_change":
                user = event["user"]
                await self._database.write(rename_person, PLATFORM, workspace, user["id"], display_name(user))
            case "app_rate_limited":
                log.warning("Slack is withholding events of %s, which sends over 30,000 an hour.", workspace)
                await self._upkeep.resume(workspace, after_outage=True)
            case _ if kind in _CHANGES:
                await self._database.write(_change, key(event["channel"]), kind)
                await self._database.scrub()

    async def _message(self, event: Payload, identity: Identity) -> None:
        translated = translate(event, identity)
        if (
            translated
            and not self._has_expired(translated)
            and await self._directory.may_read(translated.channel)
        ):
            await self._intake.store(translated)
        if (subtype := (event.get("subtype") or "").replace("group_", "channel_")) in _CHANGES:
            await self._database.write(
                _change, ChannelKey(PLATFORM, identity.workspace, event["channel"]), subtype
            )

    def _has_expired(self, event: Event) -> bool:
        """A new reply or an unfurl sends a message again, however old it is."""
        kept = self._retention_days
        return bool(
            kept and isinstance(event, Posted) and (datetime.now(UTC) - event.message.time).days >= kept
        )

    async def _reaction(self, key: ChannelKey, event: Payload, *, present: bool) -> None:
        # Its event does not say whether it is in a direct message.
        if await self._database.read(find_channel, key) and await self._directory.may_read(key):
            reaction = Reaction(storable(event["reaction"]), event["user"])
            await self._intake.store(Reacted(key, event["item"]["ts"], reaction, _time(event), present))


def _invited(connection: Connection, key: ChannelKey) -> None:
    ask_for_notice(connection, key, WELCOME)
    _change(connection, key, "channel_unarchive")


def _change(connection: Connection, key: ChannelKey, kind: str) -> None:
    if channel := find_channel(connection, key):
        change_channel(connection, channel, **_CHANGES[kind])
        if kind == "channel_deleted":
            forget_channel(connection, channel)


def _rename(connection: Connection, key: ChannelKey, name: str) -> None:
    if channel := find_channel(connection, key):
        change_channel(connection, channel, name=storable(name))


def _member(connection: Connection, key: ChannelKey, event: Payload, present: bool) -> None:
    if find_channel(connection, key):
        note_member(connection, key, event["user"], _time(event), present=present)


def _time(event: Payload) -> datetime:
    return time_of(event["event_ts"]) if event.get("event_ts") else datetime.now(UTC)
