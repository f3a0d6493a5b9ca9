"""Slack's message payloads as neutral events."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

from bot.events import ChannelKey, Deleted, Posted, Reaction, storable
from bot.slack.links import PLATFORM
from bot.slack.markup import to_plain
from disentangle import Message

Payload = dict[str, Any]

_NOTICES = ("channel_", "group_", "bot_add", "bot_remove", "pinned_item", "unpinned_item", "reminder_add")
_EPOCH = datetime.fromtimestamp(0, UTC)
_LAST_SECOND = 10**11
_CONTENT = ("pretext", "title", "text", "value", "fields", "elements", "blocks")


class Identity(NamedTuple):
    """Who the bot is in its workspace."""

    workspace: str
    user: str
    bot: str | None
    url: str | None

    def wrote(self, message: Payload) -> bool:
        return message.get("user") == self.user or (
            self.bot is not None and message.get("bot_id") == self.bot
        )


def translate(event: Payload, identity: Identity) -> Posted | Deleted | None:
    """None for what is not channel chat: direct messages, our own posts, and payloads without words."""
    if event.get("channel_type") in ("im", "mpim", "app_home"):
        return None
    channel = ChannelKey(PLATFORM, identity.workspace, event["channel"])
    match event.get("subtype"):
        case "message_deleted":
            return Deleted(channel, storable(event["deleted_ts"]))
        case "message_changed" | "message_replied":
            message = event["message"]
        case _ if event.get("hidden"):
            return None
        case _:
            message = event
    if message.get("subtype") == "tombstone":
        return Deleted(channel, message["ts"])
    if identity.wrote(message):
        return None
    text = _text(message)
    edited = message.get("edited", {}).get("ts")
    previous = event.get("previous_message")
    # The event's own time is finer than the `edited` mark, which bots' updates lack altogether.
    if previous and _text(previous) != text:
        edited = event["ts"]
    if not text and not edited:
        return None
    user, name = _speaker(message)
    thread = message.get("thread_ts")
    said = Message(
        id=storable(message["ts"]),
        user=storable(user),
        text=text,
        time=time_of(message["ts"]),
        # A parent gains its own `thread_ts` with its first reply, so it depends on when it was seen.
        thread=storable(thread) if thread and thread != message["ts"] else None,
        system=(message.get("subtype") or "").startswith(_NOTICES),
        user_name=name,
    )
    # A change event repeats the reactions of its moment, which their own events have already told.
    listed = () if message is not event else message.get("reactions") or ()
    reactions = tuple(
        Reaction(storable(each["name"]), storable(user))
        for each in listed
        for user in each.get("users") or ()
    )
    from_bot = bool(message.get("bot_id"))
    return Posted(channel, said, time_of(edited) if edited else None, from_bot, reactions, None, identity.url)


def time_of(ts: str) -> datetime:
    if not 0 <= (seconds := Decimal(ts)) < _LAST_SECOND:
        raise ValueError("not a time")
    return _EPOCH + timedelta(microseconds=int(seconds * 1_000_000))


def ts_of(time: datetime) -> str:
    return f"{time.timestamp():.6f}"


def display_name(user: Payload) -> str:
    profile = user.get("profile") or {}
    return storable(profile.get("display_name") or profile.get("real_name") or user.get("name") or user["id"])


def _speaker(message: Payload) -> tuple[str, str | None]:
    bot = message.get("bot_id")
    if bot and message.get("username"):
        # A bridge relays many people as one bot.
        name = storable(message["username"])
        return f"{bot}/{name}", name
    if user := message.get("user") or (message.get("comment") or {}).get("user"):
        return user, None
    return bot or "unknown", storable((message.get("bot_profile") or {}).get("name") or "a bot")


def _text(message: Payload) -> str:
    text = message.get("text") or ""
    if not text.strip():
        attachments = [
            "\n".join(_content(attachment)) or attachment.get("fallback") or ""
            for attachment in message.get("attachments") or ()
        ]
        files = [
            f"[{file.get('title') or file.get('name') or 'file'}]" for file in message.get("files") or ()
        ]
        text = "\n".join(filter(None, [*_content(message.get("blocks")), *attachments, *files]))
    if not text and message.get("subtype") == "huddle_thread":
        text = "[huddle]"
    return storable(to_plain(text))


def _content(node: Any) -> Iterator[str]:
    """The words in blocks and attachments, without buttons' labels."""
    match node:
        case str() if node.strip():
            yield node
        case list():
            for child in node:
                yield from _content(child)
        case {"type": "user", "user_id": user}:
            yield f"<@{user}>"
        case {"type": "link", "url": url}:
            yield url
        case dict() if node.get("type") not in ("actions", "button"):
            for key in _CONTENT:
                yield from _content(node.get(key))
