"""Cuts training excerpts out of channels, and varies them to cover kinds of chat that the corpora lack."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import pairwise
from random import Random

from disentangle.training.corpus import Item
from disentangle.training.recipe import Recipe

_CONTEXT = 40
_BUSY_GAP = timedelta(seconds=80)


def excerpt(channel: Sequence[Item], recipe: Recipe, random: Random) -> list[Item]:
    length = int(recipe.excerpt * random.uniform(0.6, 1.4))
    if _is_busy(channel):
        items = _slowed(channel, random) if random.random() < recipe.slowed else channel
        items = _cut(items, length, random)
    else:
        items = _cut(channel, length, random)
        if random.random() < recipe.interleaved:
            items = interleaved(items, random)
    return _threaded(items, random) if random.random() < recipe.threaded else items


def _is_busy(channel: Sequence[Item]) -> bool:
    return channel[-1].message.time - channel[0].message.time < len(channel) * _BUSY_GAP


def _cut(items: Sequence[Item], length: int, random: Random) -> list[Item]:
    first = next((index for index, item in enumerate(items) if item.gold), 0)
    first = max(0, first - _CONTEXT)
    # Starts beyond either end are pulled in, or the edges would rarely be seen.
    last = max(first, len(items) - length)
    start = min(max(random.randint(first - length // 3, last + length // 3), first), last)
    return list(items[start : start + length])


def _slowed(channel: Sequence[Item], random: Random) -> list[Item]:
    """A crowded IRC log made to look like Slack: fewer conversations, fewer mentions, more time."""
    kept, unaddressed, stretch = (
        log_uniform(0.15, 1, random),
        random.uniform(0, 0.9),
        log_uniform(1, 15, random),
    )
    conversations = conversations_in(channel)
    chosen = {name for name in conversations if random.random() < kept} or set(conversations)
    items = [
        item for item in channel if item.gold and item.gold.conversation in chosen and not item.message.system
    ]
    start = channel[0].message.time
    # The logs give whole minutes, which Slack does not.
    offsets = sorted((item.message.time - start).total_seconds() + random.uniform(0, 60) for item in items)
    return [
        item._replace(
            message=replace(
                item.message,
                time=start + timedelta(seconds=offset * stretch),
                text=item.unaddressed_text if random.random() < unaddressed else item.message.text,
            )
        )
        for item, offset in zip(items, offsets, strict=True)
    ]


def interleaved(items: list[Item], random: Random) -> list[Item]:
    """A quiet channel made busier: some conversations start while the one before is still going."""
    conversations = list(conversations_in(items).values())
    if not conversations:
        return items
    share, placed = random.uniform(0.15, 0.8), conversations[0]
    moved = list(placed)
    for earlier, later in pairwise(conversations):
        if random.random() < share:
            start = random.choice(placed).message.time + timedelta(seconds=log_uniform(5, 180, random))
        else:
            start = placed[0].message.time + (later[0].message.time - earlier[0].message.time)
        placed = _shifted(later, start)
        moved += placed
    return sorted(moved, key=lambda item: item.message.time)


def _shifted(conversation: list[Item], start: datetime) -> list[Item]:
    shift = start - conversation[0].message.time
    return [
        item._replace(message=replace(item.message, time=item.message.time + shift)) for item in conversation
    ]


def _threaded(items: list[Item], random: Random) -> list[Item]:
    """Some conversations moved into native threads, mostly whole."""
    share = random.uniform(0.1, 0.6)
    roots: dict[str, str] = {}
    for conversation in conversations_in(items).values():
        spoken = [item.message.id for item in conversation if not item.message.system]
        if len(spoken) > 1 and random.random() < share:
            root, *replies = spoken[random.random() < 0.1 :]
            inside = 1 if random.random() < 0.8 else 0.7
            roots |= {reply: root for reply in replies if random.random() < inside}
    return [
        item._replace(message=replace(item.message, thread=roots[item.message.id]))
        if item.message.id in roots
        else item
        for item in items
    ]


def conversations_in(items: Sequence[Item]) -> dict[str, list[Item]]:
    conversations = defaultdict(list)
    for item in items:
        if item.gold:
            conversations[item.gold.conversation].append(item)
    return conversations


def log_uniform(low: float, high: float, random: Random) -> float:
    return math.exp(random.uniform(math.log(low), math.log(high)))
