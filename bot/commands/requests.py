"""What a person can ask for, and how it is typed."""

import re
from dataclasses import dataclass, replace
from datetime import time, timedelta
from enum import StrEnum

from bot.digest.schedule import parse_days
from bot.settings import parse_time, parse_zone
from bot.spans import parse_span

MAX_TYPED = 300
LONGEST_SPAN = timedelta(days=366)

_APART = re.compile(r"(?<=\d) (?=(?:hours?|days?|weeks?|[ap]m)\b)", re.IGNORECASE)
_PAGE = re.compile(r"\bpage (\d{1,4})\s*$", re.IGNORECASE)
_NAMED_SPANS = {"today": "1d", "day": "1d", "week": "1w", "month": "30d"}
_SWITCHES = {
    "open": "only_open",
    "unanswered": "only_open",
    "mine": "mine",
    "all": "everywhere",
    "stats": "stats",
}


@dataclass(frozen=True)
class Browse:
    typed: str = ""
    page: int = 0
    span: timedelta | None = None
    only_open: bool = False
    mine: bool = False
    everywhere: bool = False
    stats: bool = False
    channel: str | None = None
    search: str | None = None


@dataclass(frozen=True)
class Show:
    reference: str
    """The id of one of the conversation's messages, or the start of its key."""
    page: int = 0


class Fix(StrEnum):
    SOLVED = "solved"
    NOT_A_QUESTION = "not-a-question"
    REOPEN = "reopen"
    MOVE = "move"
    SPLIT = "split"
    MERGE = "merge"


@dataclass(frozen=True)
class Correct:
    fix: Fix
    reference: str
    target: str | None = None
    """The conversation to move to or merge with."""


@dataclass(frozen=True)
class Reschedule:
    """What is None stays as it is."""

    on: bool | None = None
    at: time | None = None
    zone: str | None = None
    days: str | None = None


@dataclass(frozen=True)
class OptOut:
    undo: bool = False


@dataclass(frozen=True)
class Help:
    complaint: str = ""


Request = Browse | Show | Correct | Reschedule | OptOut | Help

_NOT_UNDERSTOOD = Help("I did not understand that.")


def parse(typed: str, replied_to: str | None = None) -> Request:
    """`replied_to` is the message that the command is a reply to, where a platform allows that."""
    if len(typed) > MAX_TYPED:
        return Help(f"That is longer than {MAX_TYPED} characters.")
    if (paged := _PAGE.search(typed)) and isinstance(
        request := parse(typed[: paged.start()], replied_to), Browse | Show
    ):
        return replace(request, page=int(paged[1]) - 1)
    verb, _, rest = " ".join(typed.split()).partition(" ")
    verb, words = verb.lower(), _APART.sub("", rest).split()
    match verb:
        case "help":
            return Help()
        case "forget-me" | "remember-me" if not words:
            return OptOut(undo=verb == "remember-me")
        case "digest":
            return _reschedule(words)
        case "search":
            return Browse(typed, search=rest) if rest else Help("Say what to search for.")
        case _ if verb == "show" or verb in list(Fix):
            return _about_a_conversation(verb, [replied_to, *words] if replied_to else words)
    return _browse(typed)


def _browse(typed: str) -> Request:
    request = Browse(typed)
    for word in _APART.sub("", " ".join(typed.split())).split():
        if switch := _SWITCHES.get(word.lower()):
            request = replace(request, **{switch: True})  # type: ignore[arg-type]
        elif span := parse_span(_NAMED_SPANS.get(word.lower(), word)):
            request = replace(request, span=min(span, LONGEST_SPAN))
        elif word.startswith("#") and not request.channel:
            request = replace(request, channel=word)
        else:
            return _NOT_UNDERSTOOD
    return request


def _about_a_conversation(verb: str, references: list[str]) -> Request:
    needed = 2 if verb in (Fix.MOVE, Fix.MERGE) else 1
    if len(references) < needed:
        return Help(f"Say which conversation{'s' * (needed > 1)}.")
    # Typed ids come last, and outrank the message replied to.
    subject, *target = references[-needed:]
    return Show(subject) if verb == "show" else Correct(Fix(verb), subject, *target)


def _reschedule(words: list[str]) -> Request:
    if [word.lower() for word in words] in (["on"], ["off"]):
        return Reschedule(on=words[0].lower() == "on")
    request, days = Reschedule(on=True if words else None), []
    for word in (word for word in words if word.lower() not in ("at", "on", "every", "and")):
        try:
            if word[0].isdigit():
                request = replace(request, at=parse_time(word))
            elif parse_days([word]):
                days.append(word)
            else:
                request = replace(request, zone=parse_zone(word).key)
        except ValueError as error:
            return Help(f"{error}.")
    return replace(request, days=parse_days(days))
