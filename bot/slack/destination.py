"""Posts to Slack."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, datetime
from typing import Any

from bot.digest.content import Digest
from bot.digest.destination import ChannelClosed, PostGone, PostRefused
from bot.events import ChannelKey
from bot.slack import render
from bot.slack.client import SlackError, calling_slack
from bot.slack.directory import Directory
from bot.slack.installations import Installations
from bot.slack.links import PLATFORM
from bot.slack.markup import escape
from bot.slack.translate import Payload, ts_of

_CLOSED = ("not_in_channel", "channel_not_found", "is_archived", "is_inactive")
_UNMENDABLE = ("cant_update_message", "edit_window_closed")
_SILENT: dict[str, Any] = {"parse": "none", "unfurl_links": False, "unfurl_media": False}


class SlackDestination:
    platform = PLATFORM

    def __init__(self, installations: Installations, directory: Directory) -> None:
        self._installations, self._directory = installations, directory

    async def workspaces(self) -> list[str]:
        return await self._installations.workspaces()

    async def refresh(self, channel: ChannelKey) -> None:
        await self._directory.refresh(channel)

    async def has_outsiders(self, channel: ChannelKey) -> bool:
        return await self._directory.has_outsiders(channel)

    async def say(self, channel: ChannelKey, text: str) -> None:
        client = await self._installations.client(channel.workspace)
        with calling_slack("the post"):
            await client.chat_postMessage(channel=channel.id, text=escape(text), **_SILENT)

    async def post(self, digest: Digest, day: date) -> str:
        with _in_channel("the post"):
            client = await self._installations.client(digest.channel.workspace)
            posted = await client.chat_postMessage(
                channel=digest.channel.id, metadata=_marker(day), **_SILENT, **self._content(digest, day)
            )
        return str(posted["ts"])

    async def find_post(self, channel: ChannelKey, day: date, since: datetime) -> str | None:
        with _in_channel("the channel's history"):
            client = await self._installations.client(channel.workspace)
            identity = await self._installations.identity(channel.workspace)
            async for page in await client.conversations_history(
                channel=channel.id, oldest=ts_of(since), include_all_metadata=True, limit=200
            ):
                for message in page["messages"]:
                    if identity and identity.wrote(message) and message.get("metadata") == _marker(day):
                        return str(message["ts"])
        return None

    async def mend(self, post_id: str, digest: Digest, day: date) -> str:
        with _in_channel("the mending of a post"):
            client, post = await self._installations.client(digest.channel.workspace), digest.channel.id
            try:
                with calling_slack("the mending of a post"):
                    await client.chat_update(
                        channel=post, ts=post_id, parse="none", **self._content(digest, day)
                    )
            except SlackError as error:
                if error.code not in _UNMENDABLE:
                    raise
                await client.chat_delete(channel=post, ts=post_id)
        return post_id

    def _content(self, digest: Digest, day: date) -> Payload:
        return render.digest(digest, day, self._directory.command)


def _marker(day: date) -> Payload:
    """Slack has no idempotency key, so a post that may have been lost is recognised by this."""
    return {"event_type": "unbraid_digest", "event_payload": {"day": day.isoformat()}}


@contextmanager
def _in_channel(what: str) -> Iterator[None]:
    try:
        with calling_slack(what):
            yield
    except SlackError as error:
        if error.code is None:
            raise
        if error.code == "message_not_found":
            raise PostGone(str(error)) from None
        raise (ChannelClosed if error.code in _CLOSED else PostRefused)(str(error)) from None
