"""Chat lines: one JSON object a message, optionally gzipped."""

import json
import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, HttpUrl, ValidationError

from bot.errors import UnbraidError
from bot.events import FILE_PLATFORM, ChannelKey, Posted, Reaction, storable
from bot.files.opening import open_bytes
from disentangle import Label, Message

MAX_LINE_BYTES = 1_000_000

# JSON allows these as they are, but line readers split at some, and UTF-8 cannot hold the rest.
_UNSAFE = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def _in_utc(time: datetime) -> datetime:
    if not 1970 <= time.year <= 9000:
        raise ValueError("the year is out of range")
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


def _as_text(value: Any) -> Any:
    return storable(value) if isinstance(value, str) else value


def _as_time(value: Any) -> Any:
    # Left to itself, pydantic would take the date 20260310 for a count of seconds.
    return datetime.fromisoformat(value.strip().upper()) if isinstance(value, str) else value


Text = Annotated[str, BeforeValidator(_as_text)]
_Name = Annotated[Text, Field(min_length=1)]
_Time = Annotated[datetime, BeforeValidator(_as_time), AfterValidator(_in_utc)]


class _Reactions(BaseModel):
    name: _Name
    users: list[Text] = []


class ChatLine(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, defer_build=True)

    channel: _Name
    id: _Name
    ts: _Time
    user: Text
    text: Text | None
    thread: Text | None = None
    reply_to: Text | None = None
    system: bool | None = None
    platform: Text | None = None
    workspace: Text | None = None
    reactions: list[_Reactions] | None = None
    workspace_url: HttpUrl | None = None
    user_name: Text | None = None
    channel_name: Text | None = None
    edited: _Time | None = None
    bot: bool | None = None

    def event(self) -> Posted:
        channel = ChannelKey((self.platform or FILE_PLATFORM).lower(), self.workspace or "", self.channel)
        thread, reply_to, name = self.thread or None, self.reply_to or None, self.user_name or None
        message = Message(
            self.id, self.user, self.text or "", self.ts, thread, reply_to, bool(self.system), name
        )
        reactions = tuple(Reaction(each.name, user) for each in self.reactions or () for user in each.users)
        url = str(self.workspace_url) if self.workspace_url else None
        return Posted(
            channel, message, self.edited, bool(self.bot), reactions, self.channel_name or None, url
        )


_Line = TypeVar("_Line", bound=ChatLine)


def read_chat_lines(path: Path) -> Iterator[Posted]:
    return (line.event() for line in read_lines(path, ChatLine))


def read_lines(path: Path, shape: type[_Line]) -> Iterator[_Line]:
    """Each message once, in file order. The first bad line stops the reading."""
    seen: dict[tuple[str | None, ...], int] = {}
    for number, raw in _numbered_lines(path):
        try:
            line = shape.model_validate(json.loads(raw))
        except (ValueError, RecursionError) as error:
            raise UnbraidError(f"{path}, line {number}: {_explained(error)}.") from None
        key, content = (line.platform, line.workspace, line.channel, line.id), hash((line.user, line.text))
        if key not in seen:
            seen[key] = content
            yield line
        elif seen[key] != content:
            raise UnbraidError(
                f"{path}, line {number}: another message of its channel has the id {line.id!r}."
            )


def chat_line(event: Posted, label: Label | None) -> str:
    """The model's parent is `parent`, since an import would take `reply_to` for a native reply."""
    message = event.message
    optional = {
        "thread": message.thread,
        "reply_to": message.reply_to,
        "system": message.system,
        "reactions": [
            {"name": name, "users": [reaction.user for reaction in alike]}
            for name, alike in groupby(event.reactions, lambda reaction: reaction.name)
        ],
        "user_name": message.user_name,
        "workspace_url": event.workspace_url,
        "edited": event.edited_at and timestamp(event.edited_at),
        "bot": event.from_bot,
    }
    line = place_of(event)
    line |= {"id": message.id, "ts": timestamp(message.time), "user": message.user, "text": message.text}
    line |= {key: value for key, value in optional.items() if value}
    if label:
        line |= {"conversation": label.conversation, "parent": label.reply_to}
        line |= {"intent": label.intent, "confidence": label.confidence}
    return _json_line(line)


def label_line(event: Posted, label: Label) -> str:
    fields = {name: getattr(label, name) for name in Label.__match_args__}
    return _json_line(place_of(event) | fields)


def place_of(event: Posted) -> dict[str, Any]:
    channel = event.channel
    place: dict[str, Any] = {
        "platform": channel.platform != FILE_PLATFORM and channel.platform,
        "workspace": channel.workspace,
    }
    place |= {"channel": channel.id, "channel_name": event.channel_name}
    return {key: value for key, value in place.items() if value}


def timestamp(time: datetime) -> str:
    return time.isoformat().replace("+00:00", "Z")


def _json_line(fields: dict[str, Any]) -> str:
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(fields, ensure_ascii=False))


def _numbered_lines(path: Path) -> Iterator[tuple[int, bytes]]:
    with open_bytes(path) as file:
        for number, raw in enumerate(iter(partial(file.readline, MAX_LINE_BYTES + 1), b""), 1):
            if len(raw) > MAX_LINE_BYTES:
                raise UnbraidError(f"{path}, line {number}: longer than {MAX_LINE_BYTES:,} bytes.")
            if raw.removeprefix(BOM_UTF8).strip():
                yield number, raw


def _explained(error: Exception) -> str:
    match error:
        case ValidationError():
            problem = error.errors()[0]
            key = ".".join(map(str, problem["loc"]))
            if not key:
                return "not a JSON object; chat lines hold one object a line"
            if problem["type"] == "missing":
                return f'the key "{key}" is missing'
            if key in ("ts", "edited"):
                return (
                    f'"{key}" is {problem["input"]!r:.40}, not an ISO 8601 time such as 2026-03-10T08:02:11Z'
                )
            return f'"{key}": {problem["msg"]}'
        case UnicodeDecodeError():
            return "not UTF-8 text; save the file as UTF-8, or end its name in .gz if it is gzipped"
        case json.JSONDecodeError():
            return f"not JSON ({error.msg}, column {error.colno}); chat lines hold one object a line"
        case _:
            return "nested too deeply, or holds an oversized number"
