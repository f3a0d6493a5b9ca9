"""Matrix's events as neutral ones. Anyone can put anything in an event's content, so little is assumed."""

import html
import re
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import unquote

from bot.events import ChannelKey, Deleted, Edited, Event, Posted, Reacted, Reaction, storable
from bot.matrix.links import PLATFORM
from disentangle import Message

Payload = dict[str, Any]

WORKSPACE = ""
"""Room and user ids are the same on every homeserver."""

OURS = "org.unbraid.post"
"""The content key that marks the bot's own posts."""

_EPOCH, _END = datetime.fromtimestamp(0, UTC), datetime(5000, 1, 1, tzinfo=UTC)
_FILES = ("m.image", "m.file", "m.video", "m.audio")
_PILL = re.compile(
    r"""<a href=["']https://matrix\.to/#/((?:@|%40)[^"'?<>]{3,200})[^<>]{0,200}>([^<>]{1,200})</a>"""
)
_USER_ID = r"(?<![\w/<@])@[\w.=/+-]{1,60}:[\w-]{1,40}(?:\.[\w-]{1,30}){0,4}(?::\d{1,5})?(?![\w-])"
_REPLY_FALLBACK = re.compile(r"\A> (?:\* )?<@[^\n]*\n(?:>[^\n]*\n)*\n?")
_GITTER_SUFFIX = re.compile(r"-[0-9a-f]{24}$")
_MOST_PILLS = 20
_LONGEST_REACTION = 100


def key_of(room: str) -> ChannelKey:
    return ChannelKey(PLATFORM, WORKSPACE, room)


def translate(room: str, event: Payload) -> Event | None:
    """None for what is not chat."""
    channel, own_id, sender = key_of(room), storable(event["event_id"]), storable(event["sender"])
    content, time = part(event, "content"), time_of(event)
    relation = part(content, "m.relates_to")
    target = _string(relation, "event_id")
    if "state_key" in event or OURS in content:
        return None
    if part(event, "unsigned").get("redacted_because"):
        return Deleted(channel, own_id)
    match event["type"], relation.get("rel_type"):
        case "m.room.redaction", _ if redacted := _string(event, "redacts") or _string(content, "redacts"):
            return Deleted(channel, redacted)
        case "m.reaction", "m.annotation" if target and (emoji := _string(relation, "key")):
            return Reacted(channel, target, Reaction(emoji[:_LONGEST_REACTION], sender), time, own_id=own_id)
        case "m.room.message", "m.replace":
            new = part(content, "m.new_content")
            return (
                Edited(channel, target, sender, _text(new), time, own_id)
                if target and "body" in new
                else None
            )
        case "m.room.message", kind:
            text = _text(content)
            parent = (
                None
                if relation.get("is_falling_back")
                else _string(part(relation, "m.in_reply_to"), "event_id")
            )
            thread = target if kind == "m.thread" else None
            said = Message(own_id, sender, text, time, thread, parent)
            from_bot = content.get("msgtype") == "m.notice"
            return Posted(channel, said, from_bot=from_bot) if text else None
    return None


def display_names(events: list[Payload]) -> dict[str, str]:
    members = (event for event in events if event.get("type") == "m.room.member")
    named = (
        (_string(event, "state_key"), _string(part(event, "content"), "displayname")) for event in members
    )
    return {user: name for user, name in named if user and name}


def power_of(user: str, levels: Payload) -> int:
    return int(part(levels, "users").get(user, levels.get("users_default")) or 0)


def short_name(user: str) -> str:
    return _GITTER_SUFFIX.sub("", user.removeprefix("@").partition(":")[0])


def time_of(event: Payload) -> datetime:
    """The sender's server sets it, and may set it to anything."""
    milliseconds = min(max(int(event["origin_server_ts"]), 0), int(_END.timestamp()) * 1000)
    return _EPOCH + timedelta(milliseconds=milliseconds)


def part(payload: Payload, key: str) -> Payload:
    value = payload.get(key)
    return value if isinstance(value, dict) else {}


def _string(payload: Payload, key: str) -> str | None:
    value = payload.get(key)
    # No id is longer than this, and a database could not index one that were.
    return storable(value[:255]) if isinstance(value, str) else None


def _text(content: Payload) -> str:
    """With people as `<@id>`."""
    body, formatted = content.get("body"), content.get("formatted_body")
    text = storable(body) if isinstance(body, str) else ""
    if content.get("msgtype") in _FILES and content.get("filename") in (None, body):
        return f"[{text or 'file'}]"
    if "m.in_reply_to" in part(content, "m.relates_to"):
        text = _REPLY_FALLBACK.sub("", text)
    pills = _PILL.findall(formatted.rpartition("</mx-reply>")[2] if isinstance(formatted, str) else "")
    users = {storable(html.unescape(label)): storable(unquote(user)) for user, label in pills[:_MOST_PILLS]}
    labels = (
        rf"(?<!\w){re.escape(label)}(?!\w)" for label in sorted(users, key=len, reverse=True) if label.strip()
    )
    named = re.sub("|".join([_USER_ID, *labels]), lambda found: f"<@{users.get(found[0], found[0])}>", text)
    return named.strip()
