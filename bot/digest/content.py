"""Ranks a channel's conversations into a digest."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import groupby

from bot.conversations.conversation import Conversation
from bot.conversations.quoting import one_line
from bot.conversations.status import Status
from bot.events import ChannelKey
from bot.wording import HEADING, counted


@dataclass(frozen=True)
class Digest:
    channel: ChannelKey
    channel_name: str
    conversations: list[Conversation]
    """All of them, ranked, the minor ones last."""
    shown: list[Conversation]

    @classmethod
    def of(cls, channel: ChannelKey, name: str | None, conversations: Iterable[Conversation]) -> "Digest":
        ranked = sorted(conversations, key=_rank)
        return cls(channel, one_line(name or channel.id), ranked, [each for each in ranked if not each.minor])

    def cut_to(self, count: int) -> "Digest":
        """Unanswered questions are the last to be cut, but a few places are kept for the rest."""
        unanswered = [each for each in self.shown if each.status is Status.OPEN]
        others = sorted(self.shown[len(unanswered) :], key=_weight)
        others = others[: max(count - len(unanswered), count // 4)]
        return replace(self, shown=unanswered[: count - len(others)] + sorted(others, key=_rank))

    @property
    def sections(self) -> list[tuple[str, list[Conversation]]]:
        return [
            (HEADING[status], list(group)) for status, group in groupby(self.shown, lambda each: each.status)
        ]

    @property
    def summary(self) -> str:
        notable = [each for each in self.conversations if not each.minor]
        unanswered = sum(each.status is Status.OPEN for each in notable)
        solved = sum(each.status is Status.SOLVED for each in notable)
        return f"{counted(len(notable), 'conversation')}: {unanswered:,} unanswered, {solved:,} solved."

    @property
    def left_out(self) -> str:
        """Empty if nothing was."""
        shown = {each.key for each in self.shown}
        cut = [each for each in self.conversations if each.key not in shown and not each.minor]
        unanswered = sum(each.status is Status.OPEN for each in cut)
        parts = []
        if cut:
            parts.append(
                counted(len(cut), "more conversation") + f" ({unanswered:,} unanswered)" * bool(unanswered)
            )
        if minor := sum(each.minor for each in self.conversations):
            parts.append(counted(minor, "short remark") + " (greetings, notices and the like)")
        return f"Left out: {' and '.join(parts)}." if parts else ""


def _weight(conversation: Conversation) -> int:
    return -len(conversation.messages) * len(conversation.people)


def _rank(conversation: Conversation) -> tuple[bool, int, float]:
    """The longest wait comes first among unanswered questions; elsewhere, the busiest conversation."""
    waiting = conversation.status is Status.OPEN
    order = conversation.question.message.time.timestamp() if waiting else _weight(conversation)
    return conversation.minor, list(Status).index(conversation.status), order
