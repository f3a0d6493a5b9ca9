"""Which channel is settled next."""

import math
from collections.abc import Mapping

from bot.labelling.reader import UNFROZEN
from bot.store.directory import Channel

SETTLE_AFTER_SECONDS = 20.0

_SURVEYS = 20


class Agenda:
    def __init__(self) -> None:
        self._waiting: dict[int, Channel] = {}
        self._to_tidy: dict[int, Channel] = {}
        self._unchanged_since: dict[tuple[int, int], float] = {}
        self._surveyed_at = -math.inf

    def needs_survey(self, now: float) -> bool:
        return now - self._surveyed_at >= SETTLE_AFTER_SECONDS / _SURVEYS

    def survey(self, live: Mapping[Channel, int], now: float) -> None:
        """Find the channels that have gone quiet, or have too many live labels."""
        counts = ((channel.id, count) for channel, count in live.items())
        self._unchanged_since = {pair: self._unchanged_since.get(pair, now) for pair in counts}
        self._to_tidy = {
            channel.id: channel
            for channel, count in sorted(live.items(), key=lambda item: -item[1])
            if count >= UNFROZEN or now - self._unchanged_since[channel.id, count] >= SETTLE_AFTER_SECONDS
        }
        self._surveyed_at = now

    def plan(self, unlabelled: Mapping[Channel, int]) -> None:
        # Whoever has waited longest for a turn is next, so that a flood cannot starve the rest.
        due = {channel.id: channel for channel in sorted(unlabelled, key=unlabelled.__getitem__)}
        self._waiting = {each: due[each] for each in self._waiting if each in due} | due

    def pop(self) -> Channel | None:
        """Those with messages that lack a label come before those that only need tidying."""
        if not (queue := self._waiting or self._to_tidy):
            return None
        channel = queue.pop(next(iter(queue)))
        self._to_tidy.pop(channel.id, None)
        return channel
