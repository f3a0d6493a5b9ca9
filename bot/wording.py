"""Phrases that every surface shares."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from disentangle import Status

if TYPE_CHECKING:
    from bot.conversations.conversation import Conversation

STATUS = {
    Status.OPEN: "Unanswered",
    Status.SOLVED: "Solved",
    Status.ANSWERED: "Answered",
    Status.NONE: "Discussion",
}
GENERATED = "Generated summary"

JUST_ASKED = timedelta(hours=1)
"""A question that is younger has not been neglected yet."""


def is_new(conversation: "Conversation", now: datetime) -> bool:
    return conversation.status is Status.OPEN and now - conversation.asked.message.time < JUST_ASKED


def kind_of(conversation: "Conversation", now: datetime) -> str:
    if conversation.minor:
        return "Remark"
    if is_new(conversation, now):
        return "New question"
    name = STATUS[conversation.status]
    return f"Probably {name.lower()}" if _is_in_doubt(conversation) else name


def facts_of(conversation: "Conversation", now: datetime, *, kind: bool, channel: bool) -> list[str]:
    """The small print under a title. Its `kind` is given anyway if it is in doubt."""
    waiting = conversation.status is Status.OPEN
    since = conversation.asked.message.time if waiting else conversation.last_active
    facts = [
        kind_of(conversation, now) if kind or _is_in_doubt(conversation) else "",
        f"#{conversation.channel_name}" if channel else "",
        conversation.who,
        counted(len(conversation.entries), "message") if len(conversation.entries) > 1 else "",
        "asked " * waiting + ago(now - since),
    ]
    return list(filter(None, facts))


def corrected(conversation: "Conversation") -> str:
    return f"Corrected by {', '.join(names[:5])}." if (names := conversation.corrected_by) else ""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(length: timedelta) -> str:
    minutes = int(length.total_seconds() // 60)
    if minutes < 1:
        return "under a minute"
    if minutes < 60:
        return f"{minutes} min"
    return f"{minutes // 60} h" if minutes < 48 * 60 else f"{minutes // (24 * 60):,} days"


def ago(elapsed: timedelta) -> str:
    return "just now" if elapsed < timedelta(minutes=1) else f"{duration(elapsed)} ago"


def no_such_channel(asked: str, known: Sequence[str]) -> str:
    listed = ", ".join([*map(repr, known[:12]), *["…"] * (len(known) > 12)])
    return f"There is no channel {asked!r}. Channels: {listed or 'none'}."


def welcome(command: str, retention_days: int | None, summary_host: str | None) -> str:
    """What the bot says, once, on joining a channel."""
    kept = f"for {counted(retention_days, 'day')}" if retention_days else "until they are deleted"
    sent = (
        f"They are also sent to {summary_host} to be summarised." if summary_host else "They go nowhere else."
    )
    return (
        "Hello! I sort this channel's messages into conversations and point out questions that nobody "
        "answered. To do that I store its recent and new messages, with their authors and reactions, on my "
        f"operator's server {kept}. {sent} Type `{command}` to see the conversations, or "
        f"`{command} forget-me` to erase your messages and opt out."
    )


def _is_in_doubt(conversation: "Conversation") -> bool:
    return not conversation.verdict.sure and conversation.status is not Status.NONE
