"""How a message begins and ends, which a mean over all of its words blurs."""

from disentangle.lexicon import Lexicon, checksum, words_of

_BUCKETS = 1024
_EVERYDAY = 7
_OPENING_LENGTH = 60

CUED_WORDS = 3
CUES = CUED_WORDS * _BUCKETS


def cues_of(prose: str, lexicon: Lexicon) -> list[int]:
    """Its first two words and its last. Rare words look alike, apart from a closing mark."""
    first, second, *_ = [*words_of(prose[:_OPENING_LENGTH]), "", ""]
    last = prose.rsplit(maxsplit=1)[-1].casefold() if prose else ""
    stand_ins = "", "", "" if last[-1:].isalnum() else last[-1:]
    return [
        place * _BUCKETS + checksum(word if lexicon.rarity(word) < _EVERYDAY else stand_in) % _BUCKETS
        for place, (word, stand_in) in enumerate(zip((first, second, last), stand_ins, strict=True))
    ]
