"""Groups labelled messages into conversations."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

from bot.conversations import quoting, titles
from bot.conversations.entries import Entry
from bot.conversations.key_points import key_points
from bot.conversations.quoting import Names
from bot.conversations.verdict import Verdict, verdict_on
from bot.events import ChannelKey, Posted
from bot.links import link_to
from disentangle import Intent, Message, Status
from disentangle.judge import Judge

_NAMED_PEOPLE = 3
_ANNOUNCEMENT = 80
_SURELY_PLACED = 0.62


@dataclass(frozen=True)
class Quote:
    entry: Entry
    speaker: str
    text: str

    @property
    def message(self) -> Message:
        return self.entry.message

    @property
    def link(self) -> str | None:
        return link_to(self.entry.event)

    @property
    def sure(self) -> bool:
        """That it belongs to its conversation."""
        return self.entry.label.confidence >= _SURELY_PLACED


@dataclass(frozen=True, eq=False)
class Conversation:
    """Its title, names and quotes are single lines of plain text, worked out only if they are shown."""

    key: str
    entries: list[Entry]
    verdict: Verdict
    names: Names

    @property
    def status(self) -> Status:
        return self.verdict.status

    @property
    def asked(self) -> Posted:
        return self.verdict.question.event

    @property
    def channel(self) -> ChannelKey:
        return self.asked.channel

    @property
    def channel_name(self) -> str:
        return quoting.one_line(self.asked.channel_name or self.channel.id).removeprefix("#")

    @property
    def last_active(self) -> datetime:
        return self.entries[-1].message.time

    @cached_property
    def messages(self) -> list[Message]:
        return [entry.message for entry in self.entries]

    @cached_property
    def speakers(self) -> list[str]:
        """Their ids, the asker's first."""
        return list(dict.fromkeys([self.asked.message.user, *(message.user for message in self.messages)]))

    @cached_property
    def people(self) -> list[str]:
        return [self.names.of(user) for user in self.speakers]

    @property
    def who(self) -> str:
        others = len(self.people) - _NAMED_PEOPLE
        return (
            ", ".join(self.people[:_NAMED_PEOPLE]) + f" and {others} more"
            if others > 1
            else ", ".join(self.people)
        )

    @cached_property
    def title(self) -> str:
        return titles.title(self.asked, self.names, {name.casefold() for name in self.people})

    @cached_property
    def question(self) -> Quote:
        return self.quote(self.verdict.question)

    @cached_property
    def answer(self) -> Quote | None:
        return self.verdict.answer and self.quote(self.verdict.answer)

    @cached_property
    def quotes(self) -> list[Quote]:
        """What sums it up beside its title: the answer, or a discussion's key points."""
        if self.status is Status.NONE:
            return [self.quote(entry) for entry in key_points(self.entries, self.verdict.question)]
        return [self.answer] if self.answer else []

    @cached_property
    def minor(self) -> bool:
        """A greeting, a stray remark or a bot's notice: nothing that a reader would miss."""
        said = (entry for entry in self.entries if entry.has_substance and not entry.is_notice)
        return self.status is Status.NONE and sum(len(entry.message.text) for entry in said) < _ANNOUNCEMENT

    @property
    def wait_for_answer(self) -> timedelta | None:
        """Until someone else first gave information."""
        answer, asked = self.verdict.answer, self.asked.message
        if answer is None:
            return None
        waits = (
            entry.message.time - asked.time
            for entry in self.entries
            if entry.message.user != asked.user
            and (entry is answer or entry.label.intent is Intent.INFORMATION_GIVING)
        )
        return next((wait for wait in waits if wait >= timedelta(0)), None)

    @property
    def corrected_by(self) -> list[str]:
        authors = (each for e in self.entries for each in (e.placed_by, e.ruling and e.ruling.author))
        return [self.names.of(author) for author in dict.fromkeys(authors) if author is not None]

    def quote(self, entry: Entry, length: int = quoting.QUOTE_LENGTH) -> Quote:
        text = quoting.shortened(quoting.plain(entry.event, self.names), length)
        return Quote(entry, self.names.of(entry.message.user), text)


def conversations_of(entries: Iterable[Entry], names: Names, judge: Judge) -> list[Conversation]:
    """`entries` are one channel's, in time order."""
    groups = defaultdict(list)
    for position, entry in enumerate(entries):
        if not entry.message.system:
            groups[entry.label.conversation].append(entry._replace(position=position))
    return [Conversation(key, group, verdict_on(group, judge), names) for key, group in groups.items()]
