"""The one network definition that serves training, bulk and live labelling."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from disentangle.choices import Choices, pick
from disentangle.config import ModelConfig
from disentangle.features import PAIRS_OF, Features, LaterPairs, Pairs
from disentangle.impression import Impression
from disentangle.layers import Decision, Hindsight, Layer, Screen, kept, mlp
from disentangle.memory import Memory, Recalled
from disentangle.parts import Part
from disentangle.runtimes import sent
from disentangle.threads import Threads

_SAMPLED_DECISIONS = 0.25


class Output(NamedTuple):
    decisions: list[Decision]
    """The screen's, then each layer's."""
    memories: list[Any]
    """Of the kind that it was given."""


class Verdict(NamedTuple):
    """A row for each message. The first three have a column for each shortlisted candidate."""

    candidates: Tensor
    chances: Tensor
    links: Tensor
    intents: Tensor


class Later(NamedTuple):
    """As in `Features`."""

    pairs: Tensor
    next_own: Tensor


class Network(nn.Module):
    kept_pairs: Tensor
    kept_later_pairs: Tensor

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.register_buffer("kept_pairs", kept(Pairs._fields, PAIRS_OF, config), persistent=False)
        self.register_buffer("kept_later_pairs", kept(LaterPairs._fields, PAIRS_OF, config), persistent=False)
        self.impression = Impression(config)
        self.screen = Screen(config.width)
        self.pair = mlp(len(Pairs._fields), 2 * config.width, config.width)
        self.layers = nn.ModuleList(Layer(config) for _ in range(config.live_layers + 1))
        self.hindsight = Hindsight(config.width)

    @property
    def device(self) -> torch.device:
        return self.kept_pairs.device

    def topics(self, vectors: np.ndarray) -> np.ndarray:
        """Unit vectors whose cosine says how close in topic two messages are."""
        topics: np.ndarray = vectors[:, self.config.text_width :] - self._topic_centre
        topics /= np.sqrt(np.vecdot(topics, topics)[:, None] + 1e-12)
        return topics

    @cached_property
    def _topic_centre(self) -> np.ndarray:
        return self.impression.centres[1].numpy(force=True)

    def forward(self, features: Features, pasts: Sequence[Memory]) -> Output:
        """Read a block of one channel. Features that look ahead switch on the last, settling layer."""
        vectors, traits, cues, candidates, present, allowed, pairs, *later = (
            sent(array, self.device) for array in features if array is not None
        )
        everyone = Choices(candidates, present, allowed, pairs)
        return self.read(vectors, traits, cues, everyone, pasts, Later(*later) if later else None)

    def read(
        self,
        vectors: Tensor,
        traits: Tensor,
        cues: Tensor,
        everyone: Choices,
        pasts: Sequence[Memory | Recalled],
        later: Later | None = None,
    ) -> Output:
        everyone = everyone._replace(pairs=everyone.pairs * self.kept_pairs)
        own, intents = self.impression(vectors, traits, cues)
        memory = pasts[0].with_states(own)
        grid, scores = self.screen(own, memory.states, everyone)
        links = everyone.log_chances(scores)
        output = Output([Decision(everyone.candidates, links, None, intents, None)], [memory])

        shortlist = everyone.best(scores, self.config.shortlist)
        choices, links = everyone.narrowed(shortlist), pick(links, shortlist).log_softmax(1)
        grid = pick(grid, shortlist) + self.pair(choices.pairs)
        for depth in range(self.config.live_layers + (later is not None)):
            with torch.autocast(own.device.type, enabled=False):
                chances = self._decided(links.detach())
                memory, among, starts = pasts[depth + 1].with_links(everyone.candidates, shortlist, chances)
                threads = Threads.among(among, starts, everyone, shortlist, chances)
            memory = memory.with_states(own)
            if later and depth == self.config.live_layers:
                pairs = pick(later.pairs, shortlist) * self.kept_later_pairs
                grid, own = self.hindsight(
                    grid, own, choices.candidates, chances, memory.together, pairs, later.next_own
                )
            grid, own, decision = self.layers[depth](grid, own, memory.states, choices, threads)
            links = decision.links
            output.decisions.append(decision)
            output.memories.append(memory)
        return output

    def verdict(self, output: Output) -> Verdict:
        decision = output.decisions[-1]
        links = decision.links.exp()
        chances = links if Part.JOINT in self.config.without else decision.joint()
        return Verdict(decision.candidates, chances, links, decision.intents.argmax(1))

    def _decided(self, log_chances: Tensor) -> Tensor:
        """In training, some decisions are drawn at random, so that later layers learn to meet mistakes."""
        links = log_chances.exp()
        if not self.training or Part.SAMPLING in self.config.without:
            return links
        drawn = torch.zeros_like(links).scatter_(1, torch.multinomial(links, 1), 1)
        return torch.where(torch.rand_like(links[:, :1]) < _SAMPLED_DECISIONS, drawn, links)
