"""Finds the messages within reach that share words with a new one."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import islice

from disentangle.lexicon import Lexicon, words_of

_MAX_WORDS = 64
_MAX_MATCHES = 24
_STEM_LENGTH = 6
_STOP_WORD = 3.5
_RARE = 7.5
_RARE_MATCHES = 6


@dataclass(slots=True)
class SharedWords:
    """One entry for each word and earlier message that also has it."""

    positions: list[int] = field(default_factory=list)
    weights: list[float] = field(default_factory=list)
    rare: list[bool] = field(default_factory=list)
    norm: float = 1.0
    """The length of the new message's own vector of word weights."""


class WordIndex:
    def __init__(self, lexicon: Lexicon) -> None:
        self._lexicon = lexicon
        self._positions: defaultdict[str, dict[int, None]] = defaultdict(dict)
        self._words: dict[int, list[str]] = {}

    def add(self, position: int, text: str) -> SharedWords:
        shared, square = SharedWords(), 1.0
        indexed = self._words[position] = []
        for stem, word in islice({_stem(word): word for word in words_of(text)}.items(), _MAX_WORDS):
            rarity = self._lexicon.rarity(word)
            if rarity < _STOP_WORD:
                continue
            square += rarity**2
            holders = self._positions[stem]
            if matches := min(len(holders), _MAX_MATCHES):
                # A word that this channel uses all the time says little, however rare it is elsewhere.
                weight = rarity**2 / (1 + math.log(matches) / 2)
                shared.positions += islice(reversed(holders), matches)
                shared.weights += [weight] * matches
                shared.rare += [rarity > _RARE and matches <= _RARE_MATCHES] * matches
            holders[position] = None
            indexed.append(stem)
        shared.norm = math.sqrt(square)
        return shared

    def remove(self, position: int) -> None:
        for word in self._words.pop(position):
            del self._positions[word][position]
            if not self._positions[word]:
                del self._positions[word]


def _stem(word: str) -> str:
    return word.removesuffix("s").removesuffix("ing").removesuffix("ed")[:_STEM_LENGTH]
