"""The papers' protocol: a channel is cut into slices, and each is read and scored by itself."""

from collections.abc import Hashable, Sequence
from itertools import pairwise

from disentangle.messages import Example

MOST_MESSAGES = 50
MOST_CONVERSATIONS = 14
"""As in Liu et al.'s slices of the IRC corpus."""
FEWEST_MESSAGES = 10


def slice_length(conversations: Sequence[Hashable], start: int) -> int:
    seen, ahead = set(), conversations[start : start + MOST_MESSAGES]
    for length, conversation in enumerate(ahead):
        seen.add(conversation)
        if len(seen) > MOST_CONVERSATIONS:
            return length
    return len(ahead)


def bounds(conversations: Sequence[Hashable]) -> list[slice]:
    """Too few messages at the end go with the slice before them."""
    ends = [0]
    while (left := len(conversations) - ends[-1]) > 0:
        length = slice_length(conversations, ends[-1])
        ends.append(ends[-1] + (length if left - length >= FEWEST_MESSAGES else left))
    return [slice(*pair) for pair in pairwise(ends)]


def slices_of(channels: Sequence[Sequence[Example]]) -> list[list[Example]]:
    """Messages without a gold label are left out."""
    slices = []
    for channel in channels:
        labelled = [example for example in channel if example.gold]
        slices += [
            labelled[rows] for rows in bounds([each.gold.conversation for each in channel if each.gold])
        ]
    return slices
