"""Ranks conversations into a digest."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime
from itertools import groupby

from bot.conversations.conversation import Conversation
from bot.conversations.quoting import one_line
from bot.events import ChannelKey
from bot.wording import counted, facts_of, is_new
from disentangle import Status

ONE_SCREEN = 10
"""The most conversations in a posted digest."""

_UNANSWERED, _NEW = "Unanswered questions", "Just asked"
_HEADINGS = {
    Status.OPEN: _UNANSWERED,
    Status.SOLVED: "Solved",
    Status.ANSWERED: "Answered",
    Status.NONE: "Discussions",
}
_ORDER = [_UNANSWERED, _NEW, *list(_HEADINGS.values())[1:]]


@dataclass(frozen=True)
class Digest:
    channel: ChannelKey
    channel_name: str
    now: datetime
    conversations: list[Conversation]
    """All of them, ranked, the minor ones last. A roll-up's come from several channels."""
    shown: list[Conversation]
    gaps: Sequence[tuple[datetime, datetime]] = ()
    written: Mapping[Conversation, str] = field(default_factory=dict)

    @classmethod
    def of(
        cls, channel: ChannelKey, name: str | None, found: Iterable[Conversation], now: datetime
    ) -> "Digest":
        ranked = sorted(found, key=lambda each: _rank(each, now))
        shown = [each for each in ranked if not each.minor]
        return cls(channel, one_line(name or channel.id).removeprefix("#"), now, ranked, shown)

    def cut_to(self, count: int) -> "Digest":
        """Unanswered questions are the last to be cut, but a few places are kept for the rest.

        Of too many questions the newest stay, since earlier digests had the chance to show the others.
        """
        asked = sorted((each for each in self.shown if each.status is Status.OPEN), key=self._urgency)
        others = sorted((each for each in self.shown if each.status is not Status.OPEN), key=_weight)
        others = others[: max(count - len(asked), count // 3)]
        kept = {*asked[: count - len(others)], *others}
        return replace(self, shown=[each for each in self.shown if each in kept])

    def title(self, day: date) -> str:
        return f"Digest for {day:%A} {day.day} {day:%B}"

    def facts(self, conversation: Conversation) -> list[str]:
        return facts_of(conversation, self.now, kind=False, channel=conversation.channel != self.channel)

    @property
    def sections(self) -> list[tuple[str, list[Conversation]]]:
        return [
            (name, list(group)) for name, group in groupby(self.shown, lambda each: _heading(each, self.now))
        ]

    @property
    def summary(self) -> str:
        headings = [_heading(each, self.now) for each in self.conversations if not each.minor]
        counts = [f"{headings.count(_UNANSWERED):,} unanswered"]
        counts += [f"{count:,} {name.lower()}" for name in _ORDER[1:-1] if (count := headings.count(name))]
        return f"{counted(len(headings), 'conversation')}: {', '.join(counts)}."

    @property
    def notes(self) -> list[str]:
        """What it does not show, and what it could not know."""
        return [note for note in (self._left_out(), self._missing()) if note]

    def _left_out(self) -> str:
        shown = set(self.shown)
        cut = [each for each in self.conversations if each not in shown and not each.minor]
        unanswered = sum(each.status is Status.OPEN for each in cut)
        parts = []
        if cut:
            parts.append(
                counted(len(cut), "more conversation") + f" ({unanswered:,} unanswered)" * bool(unanswered)
            )
        if minor := sum(each.minor for each in self.conversations):
            parts.append(counted(minor, "short remark") + " (greetings, notices and the like)")
        return f"Left out: {' and '.join(parts)}." if parts else ""

    def _missing(self) -> str:
        if not self.gaps:
            return ""
        start, end = min(start for start, _ in self.gaps), max(end for _, end in self.gaps)
        span = " to ".join(f"{time.astimezone(UTC):%d %b %H:%M}" for time in (start, end))
        return f"Some messages from {span} UTC may be missing: I was offline, and could not fetch them all."

    def _urgency(self, conversation: Conversation) -> tuple[bool, bool, float]:
        asked = conversation.asked.message.time.timestamp()
        return is_new(conversation, self.now), not conversation.verdict.sure, -asked


def _heading(conversation: Conversation, now: datetime) -> str:
    return _NEW if is_new(conversation, now) else _HEADINGS[conversation.status]


def _weight(conversation: Conversation) -> int:
    reactions = sum(len(entry.event.reactions) for entry in conversation.entries)
    return -(len(conversation.entries) + reactions) * len(conversation.speakers)


def _rank(conversation: Conversation, now: datetime) -> tuple[bool, int, float]:
    """The longest wait comes first among unanswered questions; elsewhere, the busiest conversation."""
    waiting = conversation.status is Status.OPEN
    order = conversation.asked.message.time.timestamp() if waiting else _weight(conversation)
    return conversation.minor, _ORDER.index(_heading(conversation, now)), order
