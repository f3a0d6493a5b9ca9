"""What happens in a chat, in terms that no platform owns."""

import re
import unicodedata
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from disentangle import Message

FILE_PLATFORM = "file"
"""The platform of chat lines that name none."""

MENTION = re.compile(r"<@([^<>\s][^<>\n]{0,254})>")
"""How text refers to a person by id. Names are looked up when it is shown."""

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


class ChannelKey(NamedTuple):
    platform: str
    workspace: str
    id: str

    @property
    def workspace_name(self) -> str:
        """Matrix and plain files have no workspaces, and go by their platform's name."""
        return self.workspace or self.platform


class GuessedKey(ChannelKey):
    """From a source that does not state its workspace."""


class Reaction(NamedTuple):
    name: str
    """The emoji itself, or the platform's name for it."""
    user: str


@dataclass(frozen=True, slots=True)
class Posted:
    """One version of a message. An edit can be the whole message again, with a later `edited_at`."""

    channel: ChannelKey
    message: Message
    edited_at: datetime | None = None
    from_bot: bool = False
    reactions: tuple[Reaction, ...] = ()
    channel_name: str | None = None
    workspace_url: str | None = None
    mentioned: tuple[tuple[str, str], ...] = ()
    """The ids and names of those whom it mentions, where its source gives them."""

    def as_edit(self) -> "Edited | None":
        message = self.message
        if self.edited_at is None:
            return None
        return Edited(self.channel, message.id, message.user, message.text, self.edited_at)


@dataclass(frozen=True, slots=True)
class Edited:
    """New text for a message that came before. It counts only if `user` wrote that message."""

    channel: ChannelKey
    id: str
    user: str
    text: str
    time: datetime
    own_id: str | None = None
    """Where an edit is an event that can itself be deleted."""


@dataclass(frozen=True, slots=True)
class Reacted:
    channel: ChannelKey
    id: str
    reaction: Reaction
    time: datetime
    present: bool = True
    own_id: str | None = None
    """Where a reaction is taken back by deleting it."""


@dataclass(frozen=True, slots=True)
class Deleted:
    channel: ChannelKey
    id: str


Event = Posted | Edited | Reacted | Deleted


def stated_workspace(key: ChannelKey) -> str | None:
    return None if isinstance(key, GuessedKey) or key.workspace_name == FILE_PLATFORM else key.workspace_name


def is_called(key: ChannelKey, name: str | None, asked: str) -> bool:
    """Whether `asked` is a channel's id or name, in any case and with or without its #."""

    def plain(text: str) -> str:
        return unicodedata.normalize("NFC", text.strip().removeprefix("#").casefold())

    return plain(asked) in (plain(key.id), plain(name or key.id))


def people_in(message: Message) -> list[str]:
    """The ids of its speaker and of those whom it mentions."""
    return [message.user, *MENTION.findall(message.text)]


def storable(text: str) -> str:
    """Databases refuse NUL and halves of surrogate pairs, both of which JSON can carry."""
    return _UNSTORABLE.sub("\ufffd", text)
