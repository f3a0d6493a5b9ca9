"""Whole channels out of a file."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel, ConfigDict
from tqdm import tqdm

from bot.conversations.entries import Entry
from bot.events import ChannelKey, Posted
from bot.files.chat_lines import ChatLine, read_events, read_lines
from disentangle.messages import Example, Gold, Intent

if TYPE_CHECKING:
    from disentangle import Disentangler

Channels = dict[ChannelKey, list[Posted]]


class _GoldLabel(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    conversation: str
    replies_to: tuple[str, ...] = ()
    intent: Intent | None = None


class _CorpusLine(ChatLine):
    gold: _GoldLabel | None = None


def read_channels(path: Path) -> Channels:
    """Each channel in time order; equal times keep file order."""
    channels = defaultdict(list)
    for event in read_events(path):
        channels[event.channel].append(event)
    return {key: sorted(events, key=lambda event: event.message.time) for key, events in channels.items()}


def read_corpus(path: Path) -> list[list[Example]]:
    channels = defaultdict(list)
    for line in read_lines(path, _CorpusLine):
        event = line.event()
        channels[event.channel].append(Example(event.message, Gold(**dict(line.gold)) if line.gold else None))
    return [sorted(examples, key=lambda example: example.message.time) for examples in channels.values()]


def labelled(channels: Channels, model: "Disentangler", *, live: bool = False) -> Iterator[Entry]:
    def entries(events: list[Posted]) -> Iterable[Entry]:
        return map(Entry, events, model.label((event.message for event in events), live=live))

    everything = (entry for events in channels.values() for entry in entries(events))
    total = sum(map(len, channels.values()))
    yield from tqdm(everything, "Labelling", total, leave=False, unit=" messages", disable=None)
