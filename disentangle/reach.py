"""Which earlier messages a new one can still join.

Each kind of message has a quota of its own, so neither a flood from one speaker nor a busy native thread
pushes the rest out, and a speaker's last word outlasts the talk around it.
"""

from collections.abc import Hashable
from typing import Any

from disentangle.forking import Forkable

_LAST_WORDS = 128
_EARLIER_WORDS = 224
_THREAD_REPLIES = 32
_PER_SPEAKER = 40

REACH = _LAST_WORDS + _EARLIER_WORDS + _THREAD_REPLIES

_Queue = dict[int, int]
"""Speakers by the position of their message, oldest first."""


class Reach(Forkable):
    def __init__(self) -> None:
        self._last_words: _Queue = {}
        self._earlier_words: _Queue = {}
        self._thread_replies: _Queue = {}
        self._by_speaker: dict[int, tuple[int, ...]] = {}

    def admit(self, position: int, speaker: int, *, in_thread: bool) -> list[int]:
        """Take a message in, and return the positions of those that it pushes out."""
        if in_thread:
            self._thread_replies[position] = speaker
            return self._trim(self._thread_replies, _THREAD_REPLIES)
        own = self._by_speaker.get(speaker, ())
        if own and own[-1] in self._last_words:
            self._earlier_words[own[-1]] = self._last_words.pop(own[-1])
        self._by_speaker[speaker], self._last_words[position] = (*own, position), speaker
        return [
            *([self._drop(own[0], speaker)] if len(own) == _PER_SPEAKER else []),
            *self._trim(self._earlier_words, _EARLIER_WORDS),
            *self._trim(self._last_words, _LAST_WORDS),
        ]

    def _trim(self, queue: _Queue, limit: int) -> list[int]:
        return [self._drop(*next(iter(queue.items())))] if len(queue) > limit else []

    def _drop(self, position: int, speaker: int) -> int:
        if self._thread_replies.pop(position, None) is None:
            self._last_words.pop(position, None)
            self._earlier_words.pop(position, None)
            remove_position(self._by_speaker, speaker, position)
        return position


def remove_position(holders: dict[Any, tuple[int, ...]], key: Hashable, position: int) -> None:
    """A key that has none left goes too."""
    held = holders.pop(key)
    if len(held) > 1:
        index = held.index(position)
        holders[key] = held[:index] + held[index + 1 :]
