"""Picks the messages that best stand for a discussion."""

import math
from collections import Counter
from collections.abc import Sequence

from bot.conversations.entries import Entry
from disentangle import Intent
from disentangle.lexicon import words_of

_SHORTEST = 40
_FULL_POINT = 160
_TELLING_WORD = 5
_LONG_DISCUSSION = 12


def key_points(entries: Sequence[Entry], opening: Entry) -> list[Entry]:
    """Up to two, or three of a long one: on its topic, replied to, and unlike one another."""
    words = {
        entry.message.id: {word for word in words_of(entry.message.text[:1000]) if len(word) >= _TELLING_WORD}
        for entry in entries
    }
    uses = Counter(word for each in words.values() for word in each)
    replies = Counter(entry.label.reply_to for entry in entries)
    chosen = [opening]

    def merit(entry: Entry) -> float:
        own = words[entry.message.id]
        topical = sum(math.log(uses[word]) for word in own) / math.sqrt(len(own) + 1)
        fullness = min(len(entry.message.text), _FULL_POINT) / _FULL_POINT
        repeated = max(len(own & words[other.message.id]) / (len(own) + 1) for other in chosen)
        new_voice = all(other.message.user != entry.message.user for other in chosen)
        response = math.log1p(replies[entry.message.id] + len(entry.event.reactions))
        return (1 + topical + response + new_voice) * fullness * (1 - repeated)

    candidates = [
        entry
        for entry in entries
        if entry is not opening
        and entry.label.intent is Intent.INFORMATION_GIVING
        and len(entry.message.text) >= _SHORTEST
        and not entry.is_notice
    ]
    for _ in range(min(len(candidates), 2 + (len(entries) >= _LONG_DISCUSSION))):
        chosen.append(max(candidates, key=merit))
        candidates.remove(chosen[-1])
    return sorted(chosen[1:], key=lambda entry: entry.message.time)
