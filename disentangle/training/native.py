"""Turns a community's native threads into labelled loose talk."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from disentangle.messages import Example, Gold, Message

Channels = Sequence[Sequence[Example]]

_CONTEXT = 512
_THREAD = "thread "


def flattened(messages: Sequence[Message], corrected: Mapping[str, str] = {}) -> list[Example]:
    """`corrected` has the conversation of each message that people have placed. The rest are unlabelled."""
    # Without its first message, a thread would teach that a reply starts a conversation.
    threads = {each.thread for each in messages if each.replies_in_thread} & {each.id for each in messages}
    examples = []
    for message in messages:
        thread = message.thread or message.id
        home = corrected.get(message.id, corrected.get(thread)) or (
            _THREAD + thread if thread in threads else None
        )
        known = Gold(home) if home and not message.system else None
        hidden = replace(message, thread=None, reply_to=None if thread in threads else message.reply_to)
        examples.append(Example(hidden, known))
    return examples


def beginnings(channels: Channels) -> list[datetime]:
    """When each thread began, in order."""
    return sorted(time for channel in channels for time in _beginnings(channel).values())


def known_messages(channels: Channels) -> int:
    return sum(example.gold is not None for channel in channels for example in channel)


def before(channels: Channels, cut: datetime) -> list[list[Example]]:
    """Corrections are few and mostly recent, so all of them stay. Channels with nothing to teach go."""
    earlier = (
        [each for each in channel if each.message.time < cut or (each.gold and not _is_thread(each.gold))]
        for channel in channels
    )
    return [channel for channel in earlier if known_messages([channel])]


def begun_since(channels: Channels, cut: datetime) -> list[list[Example]]:
    """Only threads that began at `cut` or later keep their labels, with some context before them."""
    later = []
    for channel in channels:
        new = {home for home, time in _beginnings(channel).items() if time >= cut}
        kept = [
            each if each.gold and each.gold.conversation in new else replace(each, gold=None)
            for each in channel
        ]
        if new:
            first = next(index for index, example in enumerate(kept) if example.gold)
            later.append(kept[max(first - _CONTEXT, 0) :])
    return later


def _beginnings(channel: Sequence[Example]) -> dict[str, datetime]:
    return {
        each.gold.conversation: each.message.time
        for each in reversed(channel)
        if each.gold and _is_thread(each.gold)
    }


def _is_thread(gold: Gold) -> bool:
    """A corrected conversation is mostly the model's own work, so it cannot judge a model."""
    return gold.conversation.startswith(_THREAD)
