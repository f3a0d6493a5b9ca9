"""Whole channels out of a file's events."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, groupby, starmap
from typing import TYPE_CHECKING

from tqdm import tqdm

from bot.conversations.entries import Entry
from bot.events import ChannelKey, Deleted, Edited, Event, Posted, Reacted
from bot.models import Models

if TYPE_CHECKING:
    from disentangle import Disentangler

Channels = dict[ChannelKey, list[Posted]]


def channels_in(events: Iterable[Event]) -> Channels:
    """Each channel as its events leave it, in time order; equal times keep file order."""
    channels: defaultdict[ChannelKey, dict[str, Posted]] = defaultdict(dict)
    changes: list[Edited | Reacted] = []
    gone: set[tuple[ChannelKey, str | None]] = set()
    for event in events:
        if isinstance(event, Deleted):
            gone.add((event.channel, event.id))
        elif not isinstance(event, Posted):
            changes.append(event)
        elif channels[event.channel].setdefault(event.message.id, event) is not event and (
            edit := event.as_edit()
        ):
            changes.append(edit)
    for change in sorted(changes, key=lambda change: change.time):
        posted = channels.get(change.channel, {}).get(change.id)
        if posted and (change.channel, change.own_id) not in gone:
            channels[change.channel][change.id] = _changed(posted, change)
    kept = {
        key: [each for each in found.values() if (key, each.message.id) not in gone]
        for key, found in channels.items()
    }
    return {key: sorted(found, key=lambda event: event.message.time) for key, found in kept.items() if found}


def labelled(channels: Channels, models: Models, *, live: bool = False) -> Iterator[Entry]:
    from disentangle.bulk import label_channels

    def entries(model: "Disentangler", keys: Iterable[ChannelKey]) -> Iterable[Entry]:
        events = [channels[key] for key in keys]
        labels = label_channels(model, [[event.message for event in each] for each in events], live=live)
        return starmap(Entry, zip(chain(*events), labels, strict=True))

    everything = chain.from_iterable(starmap(entries, groupby(channels, models.of)))
    total = sum(map(len, channels.values()))
    yield from tqdm(everything, "Labelling", total, leave=False, unit=" messages", disable=None)


def _changed(posted: Posted, change: Edited | Reacted) -> Posted:
    if isinstance(change, Reacted):
        others = tuple(each for each in posted.reactions if each != change.reaction)
        return replace(posted, reactions=others + (change.reaction,) * change.present)
    if change.user != posted.message.user or (posted.edited_at and posted.edited_at >= change.time):
        return posted
    return replace(posted, message=replace(posted.message, text=change.text), edited_at=change.time)
