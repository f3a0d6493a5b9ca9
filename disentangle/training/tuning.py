"""Tunes a trained network on one community, without letting it forget how loose talk reads."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import islice
from random import Random

import torch
from torch import Tensor

from disentangle.features import Features
from disentangle.layers import Decision
from disentangle.lexicon import Lexicon
from disentangle.messages import Example
from disentangle.model import Disentangler
from disentangle.network import Network
from disentangle.training.corpus import Item, encode_all
from disentangle.training.loop import described, excerpts, optimised, output_of
from disentangle.training.losses import Targets, drift, total_loss
from disentangle.training.native import known_messages
from disentangle.training.recipe import Recipe
from disentangle.training.rehearsal import loosened, remarks_from

_MESSAGES_A_STEP = 20
_KEPT_LESSONS, _USES = 150, 3

_Lesson = tuple[Features, Targets, list[Decision]]
"""The last is what the old network made of it."""


@dataclass(frozen=True)
class Tuning(Recipe):
    steps: int = 600
    """At most: fewer are taken where there is little to learn from."""
    learning_rate: float = 3e-3
    weight_decay: float = 0
    slowed: float = 0
    interleaved: float = 0
    threaded: float = 0
    rehearsed: float = 0.3
    """The share of excerpts that are recast as loose talk, on which it must agree with its old self."""
    drift_weight: float = 3
    kept: float = 0.3
    """The share of its old weights that is mixed back in."""


def tune(model: Disentangler, channels: Sequence[Sequence[Example]], recipe: Tuning) -> Disentangler:
    recipe = replace(recipe, steps=min(recipe.steps, known_messages(channels) // _MESSAGES_A_STEP + 1))
    remarks = remarks_from(channels, Random(recipe.seed))
    encoded, (encoded_remarks,) = encode_all([channels, [remarks]], model.encoder, model.lexicon)
    network = tuned(model.network, encoded, encoded_remarks, model.lexicon, recipe)
    return Disentangler(network, model.encoder, model.lexicon, model.judge)


def tuned(
    old: Network,
    channels: Sequence[Sequence[Item]],
    remarks: Sequence[Item],
    lexicon: Lexicon,
    recipe: Tuning,
) -> Network:
    torch.manual_seed(recipe.seed)
    network, recipe = deepcopy(old), replace(recipe, model=old.config)
    lessons = _reused(_lessons(old, channels, remarks, lexicon, recipe), Random(recipe.seed))

    def loss() -> Tensor:
        features, targets, earlier = next(lessons)
        output = output_of(network, features)
        return total_loss(output, targets, recipe) + recipe.drift_weight * drift(
            output, earlier, targets, recipe
        )

    optimised(network, loss, recipe)
    with torch.no_grad():
        for parameter, original in zip(network.parameters(), old.parameters(), strict=True):
            parameter.lerp_(original, recipe.kept)
    return network


def _lessons(
    old: Network,
    channels: Sequence[Sequence[Item]],
    remarks: Sequence[Item],
    lexicon: Lexicon,
    recipe: Tuning,
) -> Iterator[_Lesson]:
    random = Random(recipe.seed + 1)
    for items in excerpts([channels], recipe):
        rehearsed = random.random() < recipe.rehearsed
        spoken, features = described(loosened(items, remarks, random) if rehearsed else items, old, lexicon)
        with torch.no_grad():
            earlier = [decision._replace(threads=None) for decision in output_of(old, features).decisions]
        yield features, Targets.of(spoken, features, old.device, partial=True), earlier


def _reused(lessons: Iterator[_Lesson], random: Random) -> Iterator[_Lesson]:
    """A lesson takes as long to prepare as to learn from, so each serves several times."""
    while True:
        batch = []
        for lesson in islice(lessons, _KEPT_LESSONS):
            batch.append(lesson)
            yield lesson
        for _ in range(_USES - 1):
            yield from random.sample(batch, len(batch))
