"""What happens in a chat, in terms that no platform owns."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from disentangle import Message

FILE_PLATFORM = "file"
"""The platform of chat lines that name none."""

MENTION = re.compile(r"<@([^<>\s][^<>\n]{0,79})>")
"""How text refers to a person by id. Names are looked up when it is shown."""

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


class ChannelKey(NamedTuple):
    platform: str
    workspace: str
    id: str


@dataclass(frozen=True, slots=True)
class Posted:
    """One version of a message. An edit is the whole message again, with a later `edited_at`."""

    channel: ChannelKey
    message: Message
    edited_at: datetime | None = None
    from_bot: bool = False
    reactions: Any = None
    channel_name: str | None = None


@dataclass(frozen=True, slots=True)
class Deleted:
    channel: ChannelKey
    id: str


def people_in(message: Message) -> list[str]:
    """The ids of its speaker and of those whom it mentions."""
    return [message.user, *MENTION.findall(message.text)]


def storable(text: str) -> str:
    """Databases refuse NUL and halves of surrogate pairs, both of which JSON can carry."""
    return _UNSTORABLE.sub("\ufffd", text)
