"""The channels whose streams stay in memory, so that a new message costs the same however long they are."""

import time
from typing import TYPE_CHECKING, NamedTuple

from bot.store.labelling import Place

if TYPE_CHECKING:
    from disentangle.stream import Stream

# Opening a stream costs as much as fifty messages, so a busy one is worth its memory.
_BUSY_SECONDS, _MOST_BUSY = 60, 2048
_IDLE_SECONDS, _MOST_IDLE = 900, 150


class Checkpoint(NamedTuple):
    stream: "Stream"
    last: Place


class Opened(NamedTuple):
    live: Checkpoint
    frozen: Checkpoint | None
    """Stops where the frozen messages end."""
    revision: int


class OpenStreams:
    """By channel id. Whoever takes one puts it back only once its work is saved."""

    def __init__(self) -> None:
        self._open: dict[int, tuple[Opened, float]] = {}

    def __contains__(self, channel: object) -> bool:
        return channel in self._open

    def take(self, channel: int) -> Opened | None:
        return self._open.pop(channel)[0] if channel in self._open else None

    def put(self, channel: int, opened: Opened) -> None:
        self._open[channel] = opened, time.monotonic()
        self.close_idle()

    def close_idle(self) -> None:
        while self._open:
            channel, (_, used_at) = next(iter(self._open.items()))
            idle = time.monotonic() - used_at
            room = _MOST_BUSY if idle < _BUSY_SECONDS else _MOST_IDLE if idle < _IDLE_SECONDS else 0
            if len(self._open) <= room:
                return
            del self._open[channel]
