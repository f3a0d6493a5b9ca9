"""A conversation's status: people's word beats the asker's check mark, which beats the model."""

from collections.abc import Sequence
from typing import NamedTuple

from bot.conversations.entries import Entry, Ruling
from disentangle import Intent, Status
from disentangle.judge import Judge

_CHECK_MARKS = {"white_check_mark", "heavy_check_mark", "ballot_box_with_check", "✅", "✔", "☑"}
_SURE = 0.7


class Verdict(NamedTuple):
    status: Status
    question: Entry
    """The message that best states the request, or else the topic."""
    answer: Entry | None
    confidence: float

    @property
    def sure(self) -> bool:
        return self.confidence >= _SURE


def verdict_on(entries: Sequence[Entry], judge: Judge) -> Verdict:
    verdict = _judged(entries, judge)
    asker = verdict.question.message.user
    ruling = max(
        (entry.ruling for entry in entries if entry.ruling), key=lambda each: each.time, default=None
    )
    # "Still unanswered" is about what had been said by then.
    if ruling and not (ruling.status is Status.OPEN and _anyone_else_spoke_after(entries, asker, ruling)):
        answer = verdict.answer if ruling.status is Status.SOLVED else None
        return Verdict(ruling.status, verdict.question, answer, 1.0)
    ticked = [entry for entry in entries if _is_ticked_by(entry, asker)]
    # People also tick announcements, to say that they have read them.
    asks = verdict.status is not Status.NONE or verdict.question.label.intent is Intent.ORIGINAL_QUESTION
    if ticked and asks:
        answer = next((entry for entry in ticked if entry.message.user != asker), verdict.answer)
        return Verdict(Status.SOLVED, verdict.question, answer, 1.0)
    return verdict


def _judged(entries: Sequence[Entry], judge: Judge) -> Verdict:
    # An alert reads like a stated problem or an answer, but it is neither unless it addresses someone.
    spoken = [
        entry
        for entry in entries
        if not entry.is_notice
        or entry.message.replies_in_thread
        or entry.message.reply_to
        or "<@" in entry.message.text
    ]
    if not spoken:
        return Verdict(Status.NONE, entries[0], None, 1.0)
    outcome = judge([(entry.message, entry.label) for entry in spoken])
    question = spoken[outcome.question]
    if question.is_notice:
        return Verdict(Status.NONE, question, None, 1.0)
    answer = None if outcome.answer is None else spoken[outcome.answer]
    return Verdict(outcome.status, question, answer, outcome.confidence)


def _anyone_else_spoke_after(entries: Sequence[Entry], asker: str, ruling: Ruling) -> bool:
    return any(entry.message.user != asker and entry.message.time > ruling.time for entry in entries)


def _is_ticked_by(entry: Entry, user: str) -> bool:
    return any(
        reaction.user == user and reaction.name.removesuffix("\ufe0f") in _CHECK_MARKS
        for reaction in entry.event.reactions
    )
