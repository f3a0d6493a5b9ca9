"""The training loop."""

from collections.abc import Callable, Iterator, Sequence
from random import Random

import numpy as np
import torch
from torch import Tensor
from torch.optim.lr_scheduler import OneCycleLR

from disentangle.encoder import load_encoder
from disentangle.features import Features, describe
from disentangle.judge import Judge
from disentangle.lexicon import Lexicon
from disentangle.model import Disentangler
from disentangle.network import Network, Output
from disentangle.observer import Observer
from disentangle.past import Past
from disentangle.runtimes import choose_device
from disentangle.training.augment import excerpt
from disentangle.training.corpus import Corpus, Item, check_labelled, encode_all
from disentangle.training.descent import descend, mixed_precision
from disentangle.training.judge import cases_in, fit_judge
from disentangle.training.losses import Targets, total_loss
from disentangle.training.recipe import Recipe

Channels = Sequence[Sequence[Item]]


def train(corpora: Sequence[Corpus], recipe: Recipe, device: str = "auto") -> Disentangler:
    check_labelled(corpora)
    place = choose_device(device)
    encoder = load_encoder(recipe.model.encoder, place)
    channels = [channel for corpus in corpora for channel in corpus.channels]
    lexicon = Lexicon.count([example.message for example in channel] for channel in channels)
    encoded = encode_all([corpus.channels for corpus in corpora], encoder, lexicon)
    model = Disentangler(fit(encoded, lexicon, recipe, place), encoder, lexicon, Judge.load())
    # Without statuses to learn from, the shipped judge stays.
    if cases := [case for corpus in encoded for items in corpus for case in cases_in(model, items)]:
        model.judge = fit_judge(cases, recipe.seed)
    return model


def fit(corpora: Sequence[Channels], lexicon: Lexicon, recipe: Recipe, device: torch.device) -> Network:
    torch.manual_seed(recipe.seed)
    vectors = [i.vector for channels in corpora for items in channels for i in items if i.vector is not None]
    network = Network(recipe.model.model_copy(update={"text_width": len(vectors[0]) // 2})).to(device)
    network.impression.centre_on(torch.from_numpy(np.array(vectors)))
    lessons = excerpts(corpora, recipe)

    def loss() -> Tensor:
        spoken, features = described(next(lessons), network, lexicon)
        return total_loss(output_of(network, features), Targets.of(spoken, features, device), recipe)

    return optimised(network, loss, recipe)


def optimised(network: Network, loss: Callable[[], Tensor], recipe: Recipe) -> Network:
    """Each call of `loss` is for another excerpt."""

    def losses(_: int) -> Iterator[Tensor]:
        return (loss() / (recipe.excerpts_per_step * recipe.excerpt) for _ in range(recipe.excerpts_per_step))

    optimiser = torch.optim.AdamW(network.train().parameters(), weight_decay=recipe.weight_decay, fused=True)
    schedule = OneCycleLR(optimiser, recipe.learning_rate, recipe.steps + 1, pct_start=0.15)
    for _ in descend(optimiser, losses, recipe.steps, schedule):
        pass
    return network.eval()


def excerpts(corpora: Sequence[Channels], recipe: Recipe) -> Iterator[list[Item]]:
    random = Random(recipe.seed)
    channels = [channel for corpus in corpora for channel in corpus]
    weights = []
    for corpus in corpora:
        sizes = [sum(item.gold is not None for item in channel) for channel in corpus]
        weights += [size * sum(sizes) ** (recipe.corpus_power - 1) for size in sizes]
    while True:
        items = excerpt(random.choices(channels, weights)[0], recipe, random)
        if any(item.vector is not None for item in items):
            yield items


def described(items: list[Item], network: Network, lexicon: Lexicon) -> tuple[list[Item], Features]:
    """The items that are not system messages, and their features."""
    observer = Observer(lexicon)
    observations = [observation for item in items if (observation := observer.observe(item.message))]
    spoken = [item for item in items if item.vector is not None]
    vectors = np.array([item.vector for item in spoken])
    return spoken, describe(Past(network).window(observations, vectors), observations, vectors, settled=True)


def output_of(network: Network, features: Features) -> Output:
    with mixed_precision(network.device):
        return network(features, Past(network).memories(network.device))  # type: ignore[no-any-return]
