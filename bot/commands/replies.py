"""What a command answers. Every string is plain text, for a renderer to escape."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from bot.conversations.conversation import Conversation, Quote

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Page(Generic[_Item]):
    items: Sequence[_Item]
    number: int
    """From 0."""
    count: int

    @classmethod
    def of(cls, items: Sequence[_Item], number: int, size: int) -> "Page[_Item]":
        count = max(1, -(-len(items) // size))
        number = min(max(number, 0), count - 1)
        return cls(items[number * size : (number + 1) * size], number, count)

    def __str__(self) -> str:
        return f"Page {self.number + 1} of {self.count}." if self.count > 1 else ""


@dataclass(frozen=True)
class Notice:
    text: str
    """Backticks mark what to type."""


@dataclass(frozen=True)
class Listing:
    heading: str
    page: Page[Conversation]
    typed: str
    """The command that gives its other pages."""
    several_channels: bool
    notes: Sequence[str] = ()
    written: Mapping[Conversation, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Untangled:
    conversation: Conversation
    page: Page[Quote]
    may_correct: bool
    neighbours: Sequence[Conversation]
    """Those nearest in time: where a message would be moved to."""
    note: str = ""

    def remarks_on(self, quote: Quote) -> list[str]:
        remarks = {
            "best answer": quote.entry is self.conversation.verdict.answer,
            "probably belongs here": not quote.sure and quote.entry is not self.conversation.entries[0],
        }
        return [remark for remark, applies in remarks.items() if applies]


@dataclass(frozen=True)
class Home:
    open_questions: Sequence[Conversation]
    channels: Sequence[tuple[str, str]]
    """Each name, with a line about it."""
    note: str


Reply = Notice | Listing | Untangled


class Refused(Exception):
    """Its message is the reply."""
