"""Turns chances over candidates into conversations with lasting keys."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterable

from disentangle.config import Calibration
from disentangle.forking import Forkable
from disentangle.messages import Intent, Label, Message

_NEVER_CERTAIN = 1e-3


Candidate = tuple[float, float, str]
"""The chance of replying to a message, that of joining its conversation through it, and its id.

The message's own id stands for starting a conversation.
"""


class Decoder(Forkable):
    """Native threads and replies are obeyed, and two native threads never share a conversation."""

    def __init__(self, calibration: Calibration) -> None:
        self._calibration = calibration
        self.labels: dict[str, Label] = {}
        self._keys: set[str] = set()
        self._threads: dict[str, str] = {}
        self._threaded: set[str] = set()
        self._roots: set[str] = set()

    def __len__(self) -> int:
        return len(self._keys)

    def keep_only(self, ids: Iterable[str]) -> None:
        self.labels = {each: self.labels[each] for each in ids}

    def expect(self, messages: Iterable[Message]) -> None:
        """Note which messages turn out to open a native thread."""
        self._roots.update(message.thread for message in messages if message.thread)

    def reserve(self, message: Message, label: Label) -> None:
        """Give the message's native thread, if it has one, the conversation of its label."""
        if thread := self._thread_of(message):
            self._threads.setdefault(thread, label.conversation)
            self._threaded.add(label.conversation)

    def keep(self, message: Message, label: Label) -> Label:
        self.labels[message.id] = label
        self._keys.add(label.conversation)
        self.reserve(message, label)
        return label

    def place_alone(self, message: Message, earlier: Label | None) -> Label:
        key = self._new_key(message.id, earlier)
        return self.keep(message, Label(message.id, key, None, Intent.OTHER, 1.0))

    def place(
        self, message: Message, candidates: list[Candidate], intent: Intent, earlier: Label | None
    ) -> Label:
        """`earlier` is the label that this one replaces; its key lives on where it can."""
        chances: defaultdict[str | None, float] = defaultdict(float, {None: 0.0})
        parents: dict[str | None, str] = {}
        closed = self._threaded if self._thread_of(message) else ()
        for _, chance, candidate in sorted(candidates, reverse=True):
            key = None if candidate == message.id else self.labels[candidate].conversation
            if key is not None:
                parents.setdefault(key, candidate)
            if key not in closed:
                chances[key] += chance

        key, confidence = self._native_key(message, earlier), 1.0
        if key is None:
            key = max(chances, key=chances.__getitem__)
            confidence = self._calibrated(chances[key])
        if message.reply_to not in (None, message.id):
            parent: str | None = message.reply_to
        elif key in parents:
            parent = parents[key]
        else:
            parent = message.thread if message.replies_in_thread else None
        key = key or self._new_key(message.id, earlier)
        return self.keep(message, Label(message.id, key, parent, intent, confidence))

    def _calibrated(self, chance: float) -> float:
        chance = min(max(chance, _NEVER_CERTAIN), 1 - _NEVER_CERTAIN)
        log_odds = self._calibration.slope * math.log(chance / (1 - chance)) + self._calibration.offset
        return round(1 / (1 + math.exp(-log_odds)), 3)

    def _thread_of(self, message: Message) -> str | None:
        return message.thread or (message.id if message.id in self._roots else None)

    def _native_key(self, message: Message, earlier: Label | None) -> str | None:
        thread = self._thread_of(message)
        if thread in self._threads:
            return self._threads[thread]
        if message.thread and message.replies_in_thread:
            root = self.labels.get(message.thread)
            return root.conversation if root else self._new_key(message.thread, earlier)
        parent = self.labels.get(message.reply_to or "")
        return (
            parent.conversation if parent and not (thread and parent.conversation in self._threaded) else None
        )

    def _new_key(self, seed: str, earlier: Label | None) -> str:
        key = earlier.conversation if earlier else None
        while key is None or key in self._keys or key in self._threaded:
            key = seed = hashlib.blake2b(seed.encode(errors="replace"), digest_size=6).hexdigest()
        return key
