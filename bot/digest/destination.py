"""What a platform must offer for digests to be posted to it."""

from datetime import date, datetime
from typing import Protocol

from bot.digest.content import Digest
from bot.errors import UnbraidError
from bot.events import ChannelKey


class PostRefused(UnbraidError):
    """The platform certainly did not publish the post."""


class ChannelClosed(PostRefused):
    """The bot has been removed from the channel, or it is archived."""


class PostGone(PostRefused):
    """Someone has deleted it."""


class Destination(Protocol):
    platform: str

    async def workspaces(self) -> list[str]:
        """Those that it can post to."""

    async def refresh(self, channel: ChannelKey) -> None:
        """Bring the store's facts about the channel up to date."""

    async def has_outsiders(self, channel: ChannelKey) -> bool:
        """Whether anyone reads it who could not read every public channel."""

    async def post(self, digest: Digest, day: date) -> str:
        """Returns the post's id. After any error but `PostRefused`, the post may have been published."""

    async def find_post(self, channel: ChannelKey, day: date, since: datetime) -> str | None:
        """The id of that day's digest, if the channel has it."""

    async def mend(self, post_id: str, digest: Digest, day: date) -> str:
        """Leave no trace of the post's old content. Returns its id from now on."""
