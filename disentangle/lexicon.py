"""How rare a word is in chat. Words are kept as checksums, so a model holds no text."""

import math
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

from disentangle.messages import Message

UNSEEN = 12.0
"""The rarity of a word that the lexicon lacks."""

CACHED_WORDS = 8192

_COMMON = 9.0
_MIN_CHANNELS = 3
_WORD = re.compile(r"\w+")


def checksum(word: str) -> int:
    return zlib.crc32(word.encode(errors="replace"))


def words_of(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


class Lexicon:
    def __init__(self, rarities: dict[int, float]) -> None:
        """`rarities` has inverse document frequencies by checksum."""
        self.rarities = rarities
        self.rarity: Callable[[str], float] = lru_cache(CACHED_WORDS)(
            lambda word: rarities.get(checksum(word), UNSEEN)
        )

    @classmethod
    def count(cls, channels: Iterable[Sequence[Message]]) -> "Lexicon":
        messages_with: Counter[str] = Counter()
        channels_with: Counter[str] = Counter()
        total = 0
        for channel in channels:
            names = {word for message in channel for word in words_of(message.user)}
            spoken = [set(words_of(message.text)) - names for message in channel if not message.system]
            counts = Counter(word for words in spoken for word in words)
            messages_with.update(counts)
            channels_with.update(counts.keys())
            total += len(spoken)
        known = sorted(word for word, count in channels_with.items() if count >= _MIN_CHANNELS)
        return cls({checksum(word): round(math.log(total / messages_with[word]) * 8) / 8 for word in known})

    def is_common(self, word: str) -> bool:
        return self.rarity(word) < _COMMON
