"""The training loop."""

from collections.abc import Iterator, Sequence
from random import Random

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from disentangle.encoder import load_encoder
from disentangle.errors import ModelError
from disentangle.features import describe
from disentangle.judge import Judge
from disentangle.lexicon import Lexicon
from disentangle.model import Disentangler
from disentangle.network import Network
from disentangle.observer import Observer
from disentangle.past import Past
from disentangle.runtimes import choose_device
from disentangle.training.augment import excerpt
from disentangle.training.corpus import Corpus, Item, encode
from disentangle.training.judge import cases_in, fit_judge
from disentangle.training.losses import Targets, total_loss
from disentangle.training.recipe import Recipe

Channels = Sequence[Sequence[Item]]


def train(corpora: Sequence[Corpus], recipe: Recipe, device: str = "auto") -> Disentangler:
    for corpus in corpora:
        if not any(
            example.gold and not example.message.system for each in corpus.channels for example in each
        ):
            raise ModelError(f'{corpus.name} has no message with a "gold" label to learn from.')
    place = choose_device(device)
    encoder = load_encoder(recipe.model.encoder, place)
    channels = [channel for corpus in corpora for channel in corpus.channels]
    lexicon = Lexicon.count([example.message for example in channel] for channel in channels)
    with tqdm(desc="Encoding", total=sum(map(len, channels)), unit=" messages", disable=None) as progress:
        encoded = [[encode(each, encoder, lexicon, progress.update) for each in c.channels] for c in corpora]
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
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=recipe.weight_decay, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, recipe.learning_rate, recipe.steps + 1, pct_start=0.15
    )
    excerpts = _excerpts(corpora, recipe)
    for _ in tqdm(range(recipe.steps), desc="Training", unit=" steps", disable=None):
        optimiser.zero_grad()
        for _ in range(recipe.excerpts_per_step):
            loss = _loss(network, next(excerpts), lexicon, recipe)
            (loss / (recipe.excerpts_per_step * recipe.excerpt)).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        optimiser.step()
        schedule.step()
    return network.eval()


def _excerpts(corpora: Sequence[Channels], recipe: Recipe) -> Iterator[list[Item]]:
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


def _loss(network: Network, items: list[Item], lexicon: Lexicon, recipe: Recipe) -> Tensor:
    observer, device = Observer(lexicon), network.device
    observations = [observation for item in items if (observation := observer.observe(item.message))]
    spoken = [item for item in items if item.vector is not None]
    vectors = np.array([item.vector for item in spoken])
    past = Past(network)
    features = describe(past.window(observations, vectors), observations, vectors, settled=True)
    with torch.autocast(device.type, torch.bfloat16, enabled=_has_fast_bfloat16(device)):
        output = network(features, past.memories(device))
    return total_loss(output, Targets.of(spoken, features, device), recipe)


def _has_fast_bfloat16(device: torch.device) -> bool:
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
