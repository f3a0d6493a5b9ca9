"""Whole channels out of a file."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

from bot.conversations.entries import Entry
from bot.events import ChannelKey, Posted
from bot.files.chat_lines import read_events

if TYPE_CHECKING:
    from disentangle import Disentangler

Channels = dict[ChannelKey, list[Posted]]


def read_channels(path: Path) -> Channels:
    """Each channel in time order; equal times keep file order."""
    channels = defaultdict(list)
    for event in read_events(path):
        channels[event.channel].append(event)
    return {key: sorted(events, key=lambda event: event.message.time) for key, events in channels.items()}


def labelled(channels: Channels, model: "Disentangler", *, live: bool = False) -> Iterator[Entry]:
    def entries(events: list[Posted]) -> Iterable[Entry]:
        return map(Entry, events, model.label((event.message for event in events), live=live))

    everything = (entry for events in channels.values() for entry in entries(events))
    total = sum(map(len, channels.values()))
    yield from tqdm(everything, "Labelling", total, leave=False, unit=" messages", disable=None)
