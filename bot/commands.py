"""What `/threads` answers, free of any platform."""

from dataclasses import dataclass

from bot.conversations.conversation import Conversation
from bot.events import ChannelKey
from bot.store.database import Database
from bot.store.directory import find_channel
from bot.store.history import count_unlabelled, latest_conversations

RECENT_MESSAGES = 300


@dataclass(frozen=True)
class Listing:
    conversations: list[Conversation]
    """The most recently active first."""
    unlabelled: int


async def recent_threads(database: Database, key: ChannelKey) -> Listing | None:
    """None if the bot has seen nothing of the channel."""
    async with database.reading() as connection:
        channel = await find_channel(connection, key)
        if channel is None:
            return None
        found = await latest_conversations(connection, channel, RECENT_MESSAGES)
        unlabelled = await count_unlabelled(connection, channel)
    notable = [conversation for conversation in found if not conversation.minor]
    return Listing(sorted(notable or found, key=lambda each: each.last_active, reverse=True), unlabelled)
