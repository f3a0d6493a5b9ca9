"""Trains the papers' models: Adam at 5e-4, on batches of 16 slices, keeping the best checkpoint."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from random import Random
from statistics import fmean
from typing import NamedTuple

import torch
from torch import Tensor, nn
from tqdm import tqdm

from disentangle.config import EncoderConfig
from disentangle.lexicon import Lexicon
from disentangle.messages import Example
from disentangle.metrics import Comparison, numbered
from disentangle.papers.config import BERT, PaperConfig
from disentangle.papers.inputs import Describer, Inputs
from disentangle.papers.model import PaperModel
from disentangle.papers.muidial import MuiDial, mutual_loss, vote
from disentangle.papers.transition import History, Transition, masked_loss, sampled
from disentangle.runtimes import choose_device
from disentangle.slices import MOST_MESSAGES, bounds, slice_length
from disentangle.training.corpus import Corpus, check_labelled
from disentangle.training.descent import descend, mixed_precision
from disentangle.training.losses import intent_indexes

log = logging.getLogger(__name__)

_STEPS = {"muidial": 1200, "transition": 400}
_BATCH = 16
_LEARNING_RATE = 5e-4
_CHECKS = 6
_HELD_OUT, _MOST_HELD_OUT = 0.1, 100
_CUT_OFFS = [step / 20 for step in range(1, 16)]
_SAMPLED = 0.05
_GLOVE_SPREAD = 0.4


class Labelled(NamedTuple):
    inputs: Inputs
    conversations: Tensor
    intents: Tensor

    def part(self, rows: slice) -> "Labelled":
        conversations = torch.from_numpy(numbered(self.conversations[rows].tolist()))
        return Labelled(self.inputs.part(rows), conversations, self.intents[rows])

    @classmethod
    def stacked(cls, slices: Sequence["Labelled"], device: torch.device) -> "Labelled":
        inputs, *labels = zip(*slices, strict=True)
        return cls(Inputs.stacked(inputs, device), *(torch.stack(each).to(device) for each in labels))


class Lessons:
    """Slices to learn from, which start anywhere, and the last tenth of each corpus to check on."""

    def __init__(self, corpora: Sequence[Sequence[Labelled]], seed: int, device: torch.device) -> None:
        self.device, self._random = device, Random(seed)
        channels, slices, held = list[Labelled](), list[tuple[int, slice]](), list[tuple[int, slice]]()
        for corpus in corpora:
            numbered_channels = enumerate(corpus, len(channels))
            own = [(n, rows) for n, each in numbered_channels for rows in bounds(each.conversations.tolist())]
            held += own[len(own) - min(int(len(own) * _HELD_OUT), _MOST_HELD_OUT) :]
            channels += corpus
            slices += own
        # Corpora too small to spare a slice are checked on what they teach.
        self.checks = [Labelled.stacked([channels[n].part(rows)], device) for n, rows in held or slices]
        ends = {number: rows.start for number, rows in reversed(held)}
        self._by_length: defaultdict[int, list[tuple[Labelled, int]]] = defaultdict(list)
        for number, channel in enumerate(channels):
            taught = channel.conversations[: ends.get(number)].tolist()
            for start in range(max(len(taught) - MOST_MESSAGES + 1, bool(taught))):
                self._by_length[slice_length(taught, start)].append((channel, start))

    def batch(self) -> Labelled:
        """Of equal lengths, so that none needs padding."""
        (length,) = self._random.choices(list(self._by_length), list(map(len, self._by_length.values())))
        chosen = self._random.choices(self._by_length[length], k=_BATCH)
        return Labelled.stacked(
            [each.part(slice(start, start + length)) for each, start in chosen], self.device
        )

    def score(self, found: Sequence[Sequence[int]]) -> float:
        """The mean of NMI and ARI."""
        pairs = zip(self.checks, found, strict=True)
        measures = [Comparison(each.conversations[0].tolist(), keys).measures() for each, keys in pairs]
        return fmean(each["nmi"] + each["ari"] for each in measures) / 2


def train_paper(
    recipe: str,
    corpora: Sequence[Corpus],
    *,
    without: tuple[str, ...] = (),
    encoder: EncoderConfig | None = None,
    steps: int | None = None,
    seed: int = 0,
    device: str = "auto",
) -> PaperModel:
    """`encoder` replaces MuiDial's BERT, or the source of the transition model's word vectors."""
    check_labelled(corpora)
    place, channels = choose_device(device), [each for corpus in corpora for each in corpus.channels]
    lexicon = Lexicon.count([example.message for example in channel] for channel in channels)
    muidial = recipe == "muidial"
    words, encoder = (EncoderConfig(), encoder or BERT) if muidial else (encoder or EncoderConfig(), None)
    describe = Describer(words, encoder, lexicon, place)
    described = [
        [
            _labelled(examples, describe)
            for channel in tqdm(corpus.channels, "Encoding", unit=" channels", disable=None)
            if (examples := [each for each in channel if each.gold])
        ]
        for corpus in corpora
    ]
    vocabulary, word_width = describe.word_vectors.shape
    config = PaperConfig.model_validate(
        {"recipe": recipe, "without": without, "words": words, "encoder": encoder, "vocabulary": vocabulary}
        | {"text_width": described[0][0].inputs.text.shape[1] if muidial else word_width}
        | {"hidden": 256 if muidial else 300}
    )
    torch.manual_seed(seed)
    lessons, steps = Lessons(described, seed, place), steps or _STEPS[recipe]
    network = (
        fit_muidial(config, lessons, steps)
        if muidial
        else fit_transition(config, describe.word_vectors, lessons, steps)
    )
    return PaperModel(config, network, lexicon, place)


def fit_muidial(config: PaperConfig, lessons: Lessons, steps: int) -> MuiDial:
    network = MuiDial(config).to(lessons.device)

    def loss(batch: Labelled, step: int) -> Tensor:
        with mixed_precision(lessons.device):
            chances = network(batch.inputs)
        return mutual_loss(chances, batch.conversations, batch.intents, step)

    def tune_and_score() -> float:
        heads = [torch.cat(network(each.inputs).heads).cpu() for each in lessons.checks]
        cut_offs = torch.zeros(len(network.cut_offs))

        def score_with(head: int, cut_off: float) -> float:
            cut_offs[head] = cut_off
            return lessons.score([vote(each, cut_offs) for each in heads])

        for head in range(len(cut_offs)):
            score, cut_offs[head] = max((score_with(head, each), each) for each in _CUT_OFFS)
        network.cut_offs.copy_(cut_offs)
        return score

    _fit(network, loss, tune_and_score, lessons, steps, "Training")
    return network


def fit_transition(config: PaperConfig, word_vectors: Tensor, lessons: Lessons, steps: int) -> Transition:
    def fitted(teacher: Transition | None, *, offline: bool) -> Transition:
        network = Transition(config, offline=offline).to(lessons.device)
        network.words.weight.data.copy_(word_vectors * _GLOVE_SPREAD / word_vectors.std())
        share = 0 if offline or "sampling" in config.without else _SAMPLED

        def loss(batch: Labelled, _: int = 0) -> Tensor:
            history = History.of(sampled(batch.conversations, share))
            with mixed_precision(lessons.device):
                found = network(batch.inputs.text, history)
                taught = teacher(batch.inputs.text, history) if teacher else None
            return masked_loss(found, history.actions(batch.conversations), taught)

        def score() -> float:
            if offline:
                return -fmean(float(loss(each)) for each in lessons.checks)
            return lessons.score([network.sessions_of(each.inputs.text[0]) for each in lessons.checks])

        _fit(network, loss, score, lessons, steps, "Training the teacher" if offline else "Training")
        return network

    return fitted(None if "teacher" in config.without else fitted(None, offline=True), offline=False)


def _fit(
    network: nn.Module,
    loss: Callable[[Labelled, int], Tensor],
    score: Callable[[], float],
    lessons: Lessons,
    steps: int,
    title: str,
) -> None:
    def losses(step: int) -> Iterator[Tensor]:
        yield loss(lessons.batch(), step)

    optimiser = torch.optim.Adam(network.parameters(), _LEARNING_RATE, fused=True)
    best, weights = -torch.inf, network.state_dict()
    for done in descend(optimiser, losses, steps, title=title):
        if (steps - done) % -(-steps // _CHECKS) == 0:
            with torch.no_grad():
                log.debug("%s, step %d: %.2f on the held-out slices.", title, done, reached := score())
            if reached > best:
                best, weights = reached, deepcopy(network.state_dict())
    network.load_state_dict(weights)
    network.requires_grad_(False)


def _labelled(examples: Sequence[Example], describe: Describer) -> Labelled:
    golds = [example.gold for example in examples if example.gold]
    conversations = torch.from_numpy(numbered([gold.conversation for gold in golds]))
    return Labelled(
        describe([each.message for each in examples]), conversations, torch.tensor(intent_indexes(golds))
    )
