"""Groups labelled messages into conversations."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime

from bot.conversations import quoting
from bot.conversations.entries import Entry
from bot.conversations.status import Status, judge
from disentangle import Message

_NAME_LENGTH = 40
_NAMED_PEOPLE = 4
_ANNOUNCEMENT = 80


@dataclass(frozen=True)
class Quote:
    message: Message
    speaker: str
    text: str


@dataclass(frozen=True)
class Conversation:
    """Its title, names and quotes are single lines of plain text."""

    key: str
    messages: list[Message]
    title: str
    people: list[str]
    status: Status
    question: Quote
    answer: Quote | None
    minor: bool
    """A greeting, a stray remark or a bot's notice: nothing that a reader would miss."""

    @property
    def last_active(self) -> datetime:
        return self.messages[-1].time

    @property
    def who(self) -> str:
        named, others = self.people[:_NAMED_PEOPLE], len(self.people) - _NAMED_PEOPLE
        return ", ".join(named) + (f" and {others} more" if others > 0 else "")


def conversations_of(entries: Iterable[Entry], names: Mapping[str, str]) -> list[Conversation]:
    """`entries` are one channel's, in time order. `names` are people's names by id."""
    groups = defaultdict(list)
    for entry in entries:
        if not entry.message.system:
            groups[entry.label.conversation].append(entry)
    return [_conversation(key, group, names) for key, group in groups.items()]


def _conversation(key: str, entries: list[Entry], names: Mapping[str, str]) -> Conversation:
    def name(user: str) -> str:
        return quoting.shortened(quoting.one_line(names.get(user, user)), _NAME_LENGTH) or "someone"

    def quote(entry: Entry) -> Quote:
        return Quote(entry.message, name(entry.message.user), quoting.quote(entry.event, names))

    outcome = judge(entries)
    return Conversation(
        key=key,
        messages=[entry.message for entry in entries],
        title=quoting.title(outcome.question.event, names),
        people=[name(user) for user in dict.fromkeys(entry.message.user for entry in entries)],
        status=outcome.status,
        question=quote(outcome.question),
        answer=quote(outcome.answer) if outcome.answer else None,
        minor=outcome.status is Status.NONE and _is_minor(entries),
    )


def _is_minor(entries: list[Entry]) -> bool:
    said = (entry for entry in entries if entry.has_substance and not entry.is_notice)
    return sum(len(entry.message.text) for entry in said) < _ANNOUNCEMENT
