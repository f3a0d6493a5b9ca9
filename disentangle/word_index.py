"""Finds the messages within reach that share words with a new one."""

import math
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice

from disentangle.forking import Forkable
from disentangle.lexicon import Lexicon, words_of
from disentangle.reach import remove_position

_MAX_WORDS = 64
_MAX_MATCHES = 24
_STEM_LENGTH = 6
_CACHED_STEMS = 8192
STOP_WORD = 3.5
RARE = 7.5
_RARE_MATCHES = 6


@dataclass(slots=True)
class SharedWords:
    """One entry for each word and earlier message that also has it."""

    positions: list[int] = field(default_factory=list)
    weights: list[float] = field(default_factory=list)
    rare: list[bool] = field(default_factory=list)
    norm: float = 1.0
    """The length of the new message's own vector of word weights."""


class WordIndex(Forkable):
    def __init__(self, lexicon: Lexicon) -> None:
        self._lexicon = lexicon
        self._positions: dict[str, tuple[int, ...]] = {}
        self._words: dict[int, list[str]] = {}

    def add(self, position: int, text: str) -> SharedWords:
        shared, square = SharedWords(), 1.0
        indexed = self._words[position] = []
        for stem, word in islice({_stem(word): word for word in words_of(text)}.items(), _MAX_WORDS):
            rarity = self._lexicon.rarity(word)
            if rarity < STOP_WORD:
                continue
            square += rarity**2
            holders = self._positions.get(stem, ())
            if matches := min(len(holders), _MAX_MATCHES):
                # A word that this channel uses all the time says little, however rare it is elsewhere.
                weight = rarity**2 / (1 + math.log(matches) / 2)
                shared.positions += holders[-matches:]
                shared.weights += [weight] * matches
                shared.rare += [rarity > RARE and matches <= _RARE_MATCHES] * matches
            self._positions[stem] = (*holders, position)
            indexed.append(stem)
        shared.norm = math.sqrt(square)
        return shared

    def remove(self, position: int) -> None:
        for stem in self._words.pop(position):
            remove_position(self._positions, stem, position)


@lru_cache(_CACHED_STEMS)
def _stem(word: str) -> str:
    return word.removesuffix("s").removesuffix("ing").removesuffix("ed")[:_STEM_LENGTH]
