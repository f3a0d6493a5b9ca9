"""Which earlier messages a new one can still join.

Each kind of message has a quota of its own, so neither a flood from one speaker nor a busy native thread
pushes the rest out, and a speaker's last word outlasts the talk around it.
"""

from collections import defaultdict

_LAST_WORDS = 128
_EARLIER_WORDS = 224
_THREAD_REPLIES = 32
_PER_SPEAKER = 40

_Queue = dict[int, int]
"""Speakers by the position of their message, oldest first."""


class Reach:
    def __init__(self) -> None:
        self._last_words: _Queue = {}
        self._earlier_words: _Queue = {}
        self._thread_replies: _Queue = {}
        self._by_speaker: defaultdict[int, _Queue] = defaultdict(dict)

    def admit(self, position: int, speaker: int, *, in_thread: bool) -> list[int]:
        """Take a message in, and return the positions of those that it pushes out."""
        if in_thread:
            self._thread_replies[position] = speaker
            return self._trim(self._thread_replies, _THREAD_REPLIES)
        own = self._by_speaker[speaker]
        previous = next(reversed(own), None)
        if previous in self._last_words:
            self._earlier_words[previous] = self._last_words.pop(previous)
        own[position] = self._last_words[position] = speaker
        return [
            *self._trim(own, _PER_SPEAKER),
            *self._trim(self._earlier_words, _EARLIER_WORDS),
            *self._trim(self._last_words, _LAST_WORDS),
        ]

    def _trim(self, queue: _Queue, limit: int) -> list[int]:
        if len(queue) <= limit:
            return []
        position, speaker = next(iter(queue.items()))
        own = self._by_speaker[speaker]
        for holder in (self._last_words, self._earlier_words, self._thread_replies, own):
            holder.pop(position, None)
        if not own:
            del self._by_speaker[speaker]
        return [position]
