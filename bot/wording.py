"""Phrases that every surface shares."""

from datetime import timedelta

from bot.conversations.conversation import Conversation
from bot.conversations.status import Status

_STATUS = {
    Status.OPEN: "Unanswered",
    Status.SOLVED: "Solved",
    Status.ANSWERED: "Answered",
    Status.NONE: "Discussion",
}
HEADING = _STATUS | {Status.OPEN: "Unanswered questions", Status.NONE: "Discussions"}


def kind_of(conversation: Conversation) -> str:
    return "Remark" if conversation.minor else _STATUS[conversation.status]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def ago(elapsed: timedelta) -> str:
    minutes = int(elapsed.total_seconds() // 60)
    if minutes < 1:
        return "just now"
    if minutes < 60:
        return f"{minutes} min ago"
    return f"{minutes // 60} h ago" if minutes < 48 * 60 else f"{minutes // (24 * 60):,} days ago"
