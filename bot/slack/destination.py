"""Posts digests to Slack."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, date, datetime

from slack_sdk.web.async_client import AsyncWebClient

from bot.digest.content import Digest
from bot.digest.posting import ChannelClosed, PostRefused
from bot.events import ChannelKey
from bot.slack.client import SlackError, calling_slack
from bot.slack.render import Renderer
from bot.slack.translate import PLATFORM, Identity, Payload

_CLOSED = ("not_in_channel", "channel_not_found", "is_archived")


class SlackDestination:
    platform = PLATFORM

    def __init__(self, client: AsyncWebClient, identity: Identity) -> None:
        self._client, self._identity = client, identity
        self.workspace = identity.workspace

    async def post(self, digest: Digest, day: date) -> str:
        content = Renderer(self._identity.url, digest.channel, datetime.now(UTC)).digest(digest, day)
        with _in_channel("the post"):
            posted = await self._client.chat_postMessage(
                channel=digest.channel.id,
                metadata=_marker(day),
                parse="none",
                unfurl_links=False,
                unfurl_media=False,
                **content,
            )
        return str(posted["ts"])

    async def find_post(self, channel: ChannelKey, day: date, since: datetime) -> str | None:
        with _in_channel("the channel's history"):
            async for page in await self._client.conversations_history(
                channel=channel.id, oldest=f"{since.timestamp():.6f}", include_all_metadata=True, limit=200
            ):
                for message in page["messages"]:
                    if self._identity.wrote(message) and message.get("metadata") == _marker(day):
                        return str(message["ts"])
        return None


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
        raise (ChannelClosed if error.code in _CLOSED else PostRefused)(str(error)) from None
