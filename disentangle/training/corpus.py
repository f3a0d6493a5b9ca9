"""A labelled corpus with every message encoded once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from disentangle.encoder import Encoder
from disentangle.errors import ModelError
from disentangle.lexicon import Lexicon
from disentangle.messages import Example, Gold, Message
from disentangle.observer import Observer


class Item(NamedTuple):
    message: Message
    gold: Gold | None
    vector: np.ndarray | None
    """None for a system message."""
    unaddressed_text: str
    """The text as if its author had named nobody."""
    opens_conversation: bool


@dataclass(frozen=True)
class Corpus:
    name: str
    channels: Sequence[Sequence[Example]]


def check_labelled(corpora: Sequence[Corpus]) -> None:
    for corpus in corpora:
        if not any(each.gold and not each.message.system for channel in corpus.channels for each in channel):
            raise ModelError(f'{corpus.name} has no message with a "gold" label to learn from.')


def encode_all(
    corpora: Sequence[Sequence[Sequence[Example]]], encoder: Encoder, lexicon: Lexicon
) -> list[list[list[Item]]]:
    total = sum(len(channel) for channels in corpora for channel in channels)
    with tqdm(desc="Encoding", total=total, unit=" messages", disable=None) as progress:
        return [
            [encode(each, encoder, lexicon, progress.update) for each in channels] for channels in corpora
        ]


def encode(
    channel: Sequence[Example], encoder: Encoder, lexicon: Lexicon, advance: Callable[[int], object]
) -> list[Item]:
    observer = Observer(lexicon)
    observations = [observer.observe(example.message) for example in channel]
    texts = [observation.prose for observation in observations if observation]
    vectors = encoder.start(texts) if texts else iter(())
    items, seen = [], set()
    for example, observation in zip(channel, observations, strict=True):
        message, gold, opens = example.message, example.gold, False
        if gold and observation:
            opens = message.id in gold.replies_to if gold.replies_to else gold.conversation not in seen
            seen.add(gold.conversation)
        text = observation.prose if observation and observation.traits.mentions else message.text
        items.append(Item(message, gold, next(vectors) if observation else None, text, opens))
        advance(1)
    return items
