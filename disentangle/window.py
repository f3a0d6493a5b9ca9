"""The messages within reach and a block of new ones, as arrays with one entry a message."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from disentangle.observer import Facts, Observation

Columns = dict[str, np.ndarray]
"""Each field of `Facts`, and `spoken_since`."""

_NEVER = np.iinfo(np.int64).max


@dataclass(frozen=True)
class Window:
    """Matrices have a row for each new message, and a column for each message, old or new."""

    columns: Columns
    new: slice
    ids: np.ndarray
    topics: np.ndarray
    """Of the new messages."""
    similarity: np.ndarray
    leaves_at: np.ndarray
    """The position of the message that pushes each one out of reach."""
    visible: np.ndarray
    same_speaker: np.ndarray
    spoken_since: np.ndarray
    """How often the column's speaker has spoken between the column and the row."""
    word_weight: np.ndarray
    rare_words: np.ndarray

    @classmethod
    def of(
        cls,
        past: Columns,
        observations: Sequence[Observation],
        ids: np.ndarray,
        topics: np.ndarray,
        similarity: np.ndarray,
    ) -> "Window":
        facts = zip(*(observation.facts for observation in observations), strict=True)
        columns = dict(zip(Facts._fields, map(np.array, facts), strict=True))
        columns["spoken_since"] = np.zeros(len(topics), np.int32)
        if past:
            columns = {name: np.concatenate([past[name], new]) for name, new in columns.items()}
        positions, speakers = columns["position"], columns["speaker"]
        new = slice(len(positions) - len(observations), len(positions))

        leaves_at = np.full(len(positions), _NEVER)
        leaving = [(old, seen.facts.position) for seen in observations for old in seen.pushed_out]
        if leaving:
            old, when = zip(*leaving, strict=True)
            leaves_at[np.searchsorted(positions, old)] = when
        now = positions[new, None]
        earlier = positions < now
        same_speaker = (speakers == speakers[new, None]) & earlier
        spoken_since = columns["spoken_since"] + same_speaker.cumsum(0, np.int32) - same_speaker
        word_weight, rare_words = _shared_words(observations, positions)
        visible = earlier & (leaves_at >= now)
        return cls(
            columns,
            new,
            ids,
            topics,
            similarity,
            leaves_at,
            visible,
            same_speaker,
            spoken_since,
            word_weight,
            rare_words,
        )

    def past_after(self, count: int) -> tuple[Columns, np.ndarray]:
        """What is within reach after the first `count` new messages, and its indexes here."""
        positions, row = self.columns["position"], count - 1
        now = positions[self.new][row]
        kept = np.flatnonzero((positions <= now) & (self.leaves_at > now))
        columns = self.columns | {"spoken_since": self.spoken_since[row] + self.same_speaker[row]}
        return {name: column[kept] for name, column in columns.items()}, kept


def _shared_words(
    observations: Sequence[Observation], positions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    shared = [word for observation in observations for word in observation.shared_words]
    holders, weights, rare = zip(*shared, strict=True) if shared else ((), (), ())
    counts = np.fromiter(map(len, holders), int)
    rows = np.repeat(np.arange(len(observations)), [len(each.shared_words) for each in observations])
    cells = rows.repeat(counts) * len(positions) + positions.searchsorted(np.fromiter(chain(*holders), int))

    def total(values: Sequence[float]) -> np.ndarray:
        sums = np.bincount(cells, np.array(values, float).repeat(counts), len(observations) * len(positions))
        return sums.astype(np.float32).reshape(len(observations), -1)

    return total(weights), total(rare)
