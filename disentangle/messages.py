"""What goes into the model and what comes out."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np


class Intent(StrEnum):
    ORIGINAL_QUESTION = "OQ"
    FOLLOW_UP_QUESTION = "FQ"
    INFORMATION_SEEKING = "IS"
    INFORMATION_GIVING = "IG"
    FEEDBACK = "FB"
    OTHER = "OT"


class Status(StrEnum):
    """Whether a conversation asks for something, and whether it got it."""

    OPEN = "open"
    SOLVED = "solved"
    ANSWERED = "answered"
    NONE = "none"


INTENTS = tuple(Intent)
STATUSES = tuple(Status)

VECTOR_TYPE = "<f2"
"""Vectors are rounded to half precision at once, so that a stored one gives the same label as a fresh one."""


@dataclass(frozen=True, slots=True)
class Message:
    """One message of a channel."""

    id: str
    user: str
    text: str
    time: datetime
    thread: str | None = None
    """The id of the first message of the native thread that this one is in."""
    reply_to: str | None = None
    """The id of the message that this one natively replies to."""
    system: bool = False
    """A join or the like: always a conversation of its own."""
    user_name: str | None = None
    """What people call the speaker, where `user` is an opaque id."""

    @property
    def replies_in_thread(self) -> bool:
        return self.thread is not None and self.thread != self.id


@dataclass(frozen=True, slots=True)
class Label:
    """Where the model puts a message."""

    id: str
    conversation: str
    reply_to: str | None
    intent: Intent
    confidence: float
    """From 0 to 1, that the message is in the right conversation."""


@dataclass(frozen=True, slots=True)
class Record:
    """A message with whatever an earlier reading found out about it."""

    message: Message
    vector: "np.ndarray | None" = None
    """Saves encoding it again."""
    label: Label | None = None
    frozen: bool = False
    """Its label is final, and is taken as given."""


@dataclass(frozen=True, slots=True)
class Gold:
    """A corpus's true label for a message."""

    conversation: str
    replies_to: tuple[str, ...] = ()
    """Its parents, where known. Its own id means that it starts a conversation."""
    intent: Intent | None = None
    status: Status | None = None
    """Its conversation's, on the message that best states the request or topic."""
    answer: str | None = None


@dataclass(frozen=True, slots=True)
class Example:
    """A message of a corpus. Without `gold` it is context only."""

    message: Message
    gold: Gold | None
