"""The papers' protocol: a channel is cut into slices, and each is read and scored by itself."""

from collections.abc import Sequence
from itertools import pairwise

from disentangle.messages import Example

SLICE = 50


def sliceable(channel: Sequence[Example]) -> list[Example]:
    """Joins and the like are left out: each is a conversation that any model would get right."""
    return [example for example in channel if example.gold and not example.message.system]


def bounds(length: int) -> list[slice]:
    """Equal parts, as near to `SLICE` as they can be."""
    parts = max(round(length / SLICE), 1)
    return [slice(*ends) for ends in pairwise(length * part // parts for part in range(parts + 1)) if length]


def slices_of(channels: Sequence[Sequence[Example]]) -> list[list[Example]]:
    return [examples[part] for examples in map(sliceable, channels) for part in bounds(len(examples))]
