"""Whether a conversation asks for something, and whether it got it, from its messages' intents."""

import re
from collections.abc import Sequence
from enum import StrEnum
from itertools import takewhile
from typing import NamedTuple

from bot.conversations.entries import Entry
from disentangle import Intent

_QUESTIONS = (Intent.FOLLOW_UP_QUESTION, Intent.INFORMATION_SEEKING)
_MIN_QUESTION = 15
_MIN_PROBLEM = 30
_FULL_PROBLEM = 50
_LONG_REPLY = 80
_THANKS = re.compile(r"\b(?:thanks?|thx|ty|cheers|perfect|awesome|makes sense|got it)\b", re.IGNORECASE)
_WORKS = re.compile(
    r"\b(?:(?:that|it|this) (?:worked|works|did it|fixed it|did the trick)|works now|working now"
    r"|solved|fixed it|figured it out|found (?:it|the problem)|never ?mind|nvm)\b",
    re.IGNORECASE,
)
_DOUBT = re.compile(r"\b(?:not|no luck|still|but|anyway|try|will|look)\b|n['’]t\b|['’]ll\b|\?", re.IGNORECASE)
_ME_TOO = re.compile(r"\W*(?:\+1|same (?:here|problem|issue)|me too|no idea)", re.IGNORECASE)


class Status(StrEnum):
    """In the order that a digest shows them."""

    OPEN = "open"
    SOLVED = "solved"
    ANSWERED = "answered"
    NONE = "none"


class Outcome(NamedTuple):
    status: Status
    question: Entry
    """The message that best states the request, or else the topic."""
    answer: Entry | None = None


def judge(entries: Sequence[Entry]) -> Outcome:
    request = _request(entries)
    if not request:
        return Outcome(Status.NONE, _opening(entries))
    question = next((part for part in request if _stands_for_request(part)), request[0])
    asker, later = question.message.user, entries[entries.index(request[0]) + 1 :]
    answers = [entry for entry in later if entry.message.user != asker and _is_answer(entry)]
    for entry in reversed(later):
        if entry.message.user != asker:
            continue
        if _settles(entry, answered=bool(answers) and answers[0].message.time <= entry.message.time):
            offered = [answer for answer in answers if answer.message.time <= entry.message.time]
            return Outcome(Status.SOLVED, question, _best(offered) if offered else entry)
        if entry.label.intent is Intent.FOLLOW_UP_QUESTION:
            break
    return Outcome(Status.ANSWERED, question, _best(answers)) if answers else Outcome(Status.OPEN, question)


def _request(entries: Sequence[Entry]) -> list[Entry]:
    """The messages in which the request is made; none if there is no request."""
    opening = _turn(entries, _opening(entries))
    # Any question that opens a conversation is its request, unless nobody follows: that is likelier a stray.
    followed = opening[-1] is not entries[-1]
    if followed and any("?" in e.message.text and e.label.intent in _QUESTIONS for e in opening):
        return [entry for entry in opening if entry.has_substance]
    first = next(filter(_is_request, entries), None)
    return list(filter(_is_request, _turn(entries, first))) if first else []


def _turn(entries: Sequence[Entry], first: Entry) -> list[Entry]:
    """From `first` until someone else speaks."""
    return list(takewhile(lambda e: e.message.user == first.message.user, entries[entries.index(first) :]))


def _stands_for_request(entry: Entry) -> bool:
    return "?" in entry.message.text or len(entry.message.text) >= _FULL_PROBLEM


def _is_request(entry: Entry) -> bool:
    text = entry.message.text
    said_enough = len(text) >= (_MIN_QUESTION if "?" in text else _MIN_PROBLEM)
    # An alert reads like a stated problem, but nobody is waiting behind it.
    return entry.label.intent is Intent.ORIGINAL_QUESTION and said_enough and not entry.is_notice


def _is_answer(entry: Entry) -> bool:
    """Leans towards yes: calling an answered question neglected is the worse mistake."""
    text = entry.message.text
    informs = entry.label.intent is Intent.INFORMATION_GIVING or (
        len(text) >= _LONG_REPLY and "?" not in text
    )
    return informs and not _ME_TOO.match(text)


def _settles(entry: Entry, *, answered: bool) -> bool:
    text = entry.message.text
    return not _DOUBT.search(text) and bool(_WORKS.search(text) or (answered and _THANKS.search(text)))


def _best(answers: Sequence[Entry]) -> Entry:
    """An early one that says enough."""
    scores = [min(len(answer.message.text), 120) * 0.8**place for place, answer in enumerate(answers)]
    return answers[scores.index(max(scores))]


def _opening(entries: Sequence[Entry]) -> Entry:
    return next((entry for entry in entries if entry.has_substance), entries[0])
