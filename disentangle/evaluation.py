"""Scores a model on a labelled corpus, beside the simplest rule that works."""

import time
from collections.abc import Hashable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple, Protocol

from disentangle.errors import ModelError
from disentangle.messages import Example, Gold, Label, Message
from disentangle.metrics import Comparison, Score, mean_scores
from disentangle.model import Disentangler
from disentangle.slices import slices_of

Channels = Sequence[Sequence[Example]]
Scores = dict[str, Score]

_SILENCES = (30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400, 28800, 86400)


class SliceReader(Protocol):
    def conversations(self, messages: Sequence[Message], *, live: bool) -> Sequence[Hashable]:
        """A key for each message."""


class Report(NamedTuple):
    model: Scores
    silence_rule: Scores
    """For "a new conversation starts after a silence", with the length that suits this corpus best."""
    silence_seconds: int
    milliseconds: float
    """The model's time for a message."""


def evaluate(model: Disentangler, channels: Channels, *, live: bool) -> Report:
    """Channels are pooled, and only messages with a gold label count."""
    rule, seconds = silence_rule(channels)
    start = time.perf_counter()
    labels = labels_of(model, channels, live=live)
    took = _milliseconds_each(start, channels)
    return Report(scores(channels, labels), rule, seconds, took)


def evaluate_slices(model: SliceReader, channels: Channels, *, live: bool) -> Report:
    """The mean over slices, each of which the model reads without the others."""
    slices = slices_of(channels)
    _true(slices)

    def by_slice(found: Iterator[Hashable]) -> list[Comparison]:
        return [Comparison(_true([each]), list(islice(found, len(each)))) for each in slices]

    rules = {seconds: by_slice(_split_on_silence(slices, seconds)) for seconds in _SILENCES}
    best = max(rules, key=lambda seconds: sum(each.rightly_placed.mean() for each in rules[seconds]))
    start = time.perf_counter()
    found = [key for each in slices for key in model.conversations([e.message for e in each], live=live)]
    took = _milliseconds_each(start, slices)
    return Report(mean_scores(by_slice(iter(found))), mean_scores(rules[best]), best, took)


def labels_of(model: Disentangler, channels: Channels, *, live: bool) -> list[list[Label]]:
    return [list(model.label((example.message for example in each), live=live)) for each in channels]


def scores(channels: Channels, labels: Sequence[Sequence[Label]]) -> Scores:
    comparison, labelled = compared(channels, labels)
    return comparison.scores(labelled)


def compared(
    channels: Channels, labels: Sequence[Sequence[Label]]
) -> tuple[Comparison, list[tuple[Gold, Label]]]:
    scored = [
        (number, example.gold, label)
        for number, pair in enumerate(zip(channels, labels, strict=True))
        for example, label in zip(*pair, strict=True)
        if example.gold
    ]
    comparison = Comparison(_true(channels), [(number, label.conversation) for number, _, label in scored])
    return comparison, [(gold, label) for _, gold, label in scored]


def silence_rule(channels: Channels) -> tuple[Scores, int]:
    true = _true(channels)
    rules = {seconds: Comparison(true, list(_split_on_silence(channels, seconds))) for seconds in _SILENCES}
    best = max(rules, key=lambda seconds: rules[seconds].rightly_placed.sum())
    return rules[best].scores(), best


def _true(channels: Channels) -> list[Hashable]:
    true: list[Hashable] = [
        (number, e.gold.conversation) for number, channel in enumerate(channels) for e in channel if e.gold
    ]
    if not true:
        raise ModelError('The corpus has no message with a "gold" label to score against.')
    return true


def _milliseconds_each(start: float, channels: Channels) -> float:
    return 1000 * (time.perf_counter() - start) / sum(map(len, channels))


def _split_on_silence(channels: Channels, seconds: int) -> Iterator[int]:
    conversation = 0
    for channel in channels:
        last = None
        for example in channel:
            conversation += last is None or (example.message.time - last).total_seconds() > seconds
            last = example.message.time
            if example.gold:
                yield conversation
