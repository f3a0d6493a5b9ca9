"""Finds the messages within reach that share words with a new one."""

import math
from functools import lru_cache
from itertools import islice

from disentangle.forking import Forkable
from disentangle.lexicon import CACHED_WORDS, Lexicon, words_of
from disentangle.reach import remove_position

_MAX_WORDS = 64
_MAX_MATCHES = 24
_STEM_LENGTH = 6
STOP_WORD = 3.5
RARE = 7.5
_RARE_MATCHES = 6
# A word that this channel uses all the time says little, however rare it is elsewhere.
_DAMPING = [1 + math.log(matches) / 2 for matches in range(1, _MAX_MATCHES + 1)]


SharedWord = tuple[tuple[int, ...], float, bool]
"""The positions of the earlier messages that also have a word, its weight, and whether it is rare."""


class WordIndex(Forkable):
    def __init__(self, lexicon: Lexicon) -> None:
        self._lexicon = lexicon
        self._positions: dict[str, tuple[int, ...]] = {}
        self._words: dict[int, list[str]] = {}

    def add(self, position: int, text: str) -> tuple[list[SharedWord], float]:
        """Also gives the length of the message's own vector of word weights."""
        shared, square, words = [], 1.0, words_of(text)
        indexed = self._words[position] = []
        rarities = dict(zip(map(_stem, words), map(self._lexicon.rarity, words), strict=True))
        for stem, rarity in islice(rarities.items(), _MAX_WORDS):
            if rarity < STOP_WORD:
                continue
            square += rarity * rarity
            holders = self._positions.get(stem, ())
            if matches := len(latest := holders[-_MAX_MATCHES:]):
                weight = rarity * rarity / _DAMPING[matches - 1]
                shared.append((latest, weight, rarity > RARE and matches <= _RARE_MATCHES))
            self._positions[stem] = (*holders, position)
            indexed.append(stem)
        return shared, math.sqrt(square)

    def remove(self, position: int) -> None:
        for stem in self._words.pop(position):
            remove_position(self._positions, stem, position)


@lru_cache(CACHED_WORDS)
def _stem(word: str) -> str:
    return word.removesuffix("s").removesuffix("ing").removesuffix("ed")[:_STEM_LENGTH]
