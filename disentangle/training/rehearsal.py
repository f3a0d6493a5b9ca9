"""Makes loose talk out of a community's threads, for a tuned model to rehearse its old habits on.

It needs no labels and need not make sense: the old model says what to do with it.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from itertools import islice
from random import Random

from disentangle.messages import Example
from disentangle.training.augment import conversations_in, interleaved, log_uniform
from disentangle.training.corpus import Item

_REMARKS = 3000
_SENTENCE = re.compile(r"[^.?!\n]+[.?!]?")


def remarks_from(channels: Sequence[Sequence[Example]], random: Random) -> list[Example]:
    """A few words of a sentence each, like the short lines of a chat."""
    messages = [each.message for channel in channels for each in channel if not each.message.system]
    remarks = []
    for message in random.choices(messages, k=min(_REMARKS, len(messages))):
        words = random.choice(_SENTENCE.findall(message.text) or [""]).split()
        text = " ".join(words[: int(log_uniform(1, 25, random))])
        remarks.append(Example(replace(message, text=text, reply_to=None), None))
    return remarks


def loosened(items: list[Item], remarks: Sequence[Item], random: Random) -> list[Item]:
    """Threads one after another, at the pace of a chat, and padded with remarks by their own people."""
    talk = list(islice(_talk(items, remarks, random), len(items))) or items
    if random.random() < 0.3:
        talk = interleaved(talk, random)
    return [item._replace(gold=None, opens_conversation=False) for item in talk]


def _talk(items: list[Item], remarks: Sequence[Item], random: Random) -> Iterator[Item]:
    time, pace, chatty = items[0].message.time, log_uniform(15, 200, random), random.uniform(0.3, 0.85)
    for thread in conversations_in(items).values():
        time += timedelta(seconds=log_uniform(30, 50_000, random))
        speakers = []
        for item in thread:
            speakers.append(item.message)
            turns = [(item.message, item if random.random() < 0.7 else random.choice(remarks))]
            while random.random() < chatty:
                turns.append((random.choice([speakers[0], *speakers[-2:]]), random.choice(remarks)))
            for number, (speaker, said) in enumerate(turns):
                time += timedelta(seconds=pace * random.lognormvariate(0, 1.7))
                message = replace(
                    speaker, id=f"{item.message.id} {number}", time=time, text=said.message.text
                )
                yield said._replace(message=message, gold=item.gold)
