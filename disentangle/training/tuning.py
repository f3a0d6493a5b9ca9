"""Tunes a trained network on one community, without letting it forget how loose talk reads."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import pairwise, repeat
from random import Random

import torch
from torch import Tensor

from disentangle.features import Features
from disentangle.lexicon import Lexicon
from disentangle.messages import Example
from disentangle.model import Disentangler
from disentangle.network import Network, Output
from disentangle.training.augment import loosened
from disentangle.training.corpus import Item, encode_all
from disentangle.training.loop import described, excerpts, optimised, output_of
from disentangle.training.losses import Targets, drift, total_loss
from disentangle.training.native import known_messages
from disentangle.training.recipe import Recipe

_MESSAGES_A_STEP = 20


@dataclass(frozen=True)
class Tuning(Recipe):
    steps: int = 600
    """At most: fewer are taken where there is little to learn from."""
    learning_rate: float = 1e-3
    weight_decay: float = 0
    slowed: float = 0
    interleaved: float = 0
    threaded: float = 0
    rehearsed: float = 0.25
    """The share of excerpts that are recast as loose talk, on which it must agree with its old self."""
    drift_weight: float = 1
    kept: float = 0.2
    """The share of its old weights that is mixed back in."""


def tune(model: Disentangler, channels: Sequence[Sequence[Example]], recipe: Tuning) -> Disentangler:
    recipe = replace(recipe, steps=min(recipe.steps, known_messages(channels) // _MESSAGES_A_STEP + 1))
    (encoded,) = encode_all([channels], model.encoder, model.lexicon)
    return Disentangler(
        tuned(model.network, encoded, model.lexicon, recipe), model.encoder, model.lexicon, model.judge
    )


def tuned(old: Network, channels: Sequence[Sequence[Item]], lexicon: Lexicon, recipe: Tuning) -> Network:
    torch.manual_seed(recipe.seed)
    network, recipe = deepcopy(old), replace(recipe, model=old.config)
    drawn, random = excerpts([channels], recipe), Random(recipe.seed + 1)

    @torch.no_grad()
    def lesson() -> tuple[Features, Targets, Output]:
        items = next(drawn)
        if random.random() < recipe.rehearsed:
            items = loosened(items, random)
        spoken, features = described(items, old, lexicon)
        return features, Targets.of(spoken, features, old.device, partial=True), output_of(old, features)

    def loss() -> Tensor:
        features, targets, earlier = next(lessons)
        output = output_of(network, features)
        drifted = drift(output, earlier, targets, recipe)
        return total_loss(output, targets, recipe) + recipe.drift_weight * drifted

    # A second core prepares the next lesson meanwhile.
    with ThreadPoolExecutor(1) as helper:
        lessons = (ready.result() for ready, _ in pairwise(map(helper.submit, repeat(lesson))))
        optimised(network, loss, recipe)
    with torch.no_grad():
        for parameter, original in zip(network.parameters(), old.parameters(), strict=True):
            parameter.lerp_(original, recipe.kept)
    return network
