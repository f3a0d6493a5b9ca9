"""Scores a model on a labelled corpus, beside the simplest rule that works."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from disentangle.errors import ModelError
from disentangle.messages import Example
from disentangle.metrics import Comparison, Score
from disentangle.model import Disentangler

Channels = Sequence[Sequence[Example]]

_SILENCES = (30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400, 28800, 86400)


class Report(NamedTuple):
    model: dict[str, Score]
    silence_rule: dict[str, Score]
    """For "a new conversation starts after a silence", with the length that suits this corpus best."""
    silence_seconds: int


def evaluate(model: Disentangler, channels: Channels, *, live: bool) -> Report:
    """Channels are pooled, and only messages with a gold label count."""
    true = [
        (number, e.gold.conversation) for number, channel in enumerate(channels) for e in channel if e.gold
    ]
    if not true:
        raise ModelError('The corpus has no message with a "gold" label to score against.')
    found, labelled = [], []
    for number, channel in enumerate(channels):
        for example, label in zip(channel, model.label((e.message for e in channel), live=live), strict=True):
            if example.gold:
                found.append((number, label.conversation))
                labelled.append((example.gold, label))
    rules = {seconds: Comparison(true, list(_split_on_silence(channels, seconds))) for seconds in _SILENCES}
    best = max(rules, key=lambda seconds: rules[seconds].rightly_placed.sum())
    return Report(Comparison(true, found).scores(labelled), rules[best].scores(), best)


def _split_on_silence(channels: Channels, seconds: int) -> Iterator[int]:
    conversation = 0
    for channel in channels:
        last = None
        for example in channel:
            conversation += last is None or (example.message.time - last).total_seconds() > seconds
            last = example.message.time
            if example.gold:
                yield conversation
