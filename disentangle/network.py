"""The one network definition that serves training, bulk and live labelling."""

from collections.abc import Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from disentangle.choices import Choices, pick
from disentangle.config import ModelConfig
from disentangle.features import PAIRS_OF, Features, LaterPairs, Pairs
from disentangle.impression import Impression
from disentangle.layers import Decision, Hindsight, Layer, Screen, kept, mlp
from disentangle.parts import Part
from disentangle.threads import Threads, extend_together

_SAMPLED_DECISIONS = 0.25


class Memory(NamedTuple):
    """What a layer keeps of the messages within reach. It never depends on later ones."""

    states: Tensor
    starts: Tensor
    together: Tensor

    def with_states(self, new: Tensor) -> "Memory":
        return self._replace(states=torch.cat([self.states.to(new.dtype), new]))

    def select(self, indexes: np.ndarray) -> "Memory":
        if len(indexes) == len(self.states):
            return self
        kept = torch.from_numpy(indexes).to(self.states.device)
        together = self.together
        if len(together):
            together = together.index_select(0, kept).gather(1, kept.expand(len(kept), -1))
        return Memory(self.states[kept], self.starts[kept] if len(self.starts) else self.starts, together)


class Output(NamedTuple):
    decisions: list[Decision]
    """The screen's, then each layer's."""
    memories: list[Memory]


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
        return self.impression.centred(self._tensor(vectors))[:, 1].cpu().numpy()

    def forward(self, features: Features, memories: Sequence[Memory] = ()) -> Output:
        """Read a block of messages. Features that look ahead switch on the last, settling layer."""
        arrays = features.candidates, features.present, features.allowed, features.pairs
        candidates, present, allowed, pairs = map(self._tensor, arrays)
        everyone = Choices(candidates, present, allowed, pairs * self.kept_pairs)
        own, intents = self.impression(*map(self._tensor, (features.vectors, features.traits, features.cues)))
        pasts = iter(memories or repeat(self._no_memory()))
        memory = next(pasts).with_states(own)
        grid, scores = self.screen(own, memory.states, everyone)
        links = everyone.log_chances(scores)
        output = Output([Decision(everyone.candidates, links, None, intents, None)], [memory])

        shortlist = everyone.best(scores, self.config.shortlist)
        choices, links = everyone.narrowed(shortlist), pick(links, shortlist).log_softmax(1)
        grid = pick(grid, shortlist) + self.pair(choices.pairs)
        for depth in range(self.config.live_layers + (features.later_pairs is not None)):
            past = next(pasts)
            with torch.no_grad(), torch.autocast(own.device.type, enabled=False):
                chances = self._decided(links)
                together = extend_together(past.together, choices.candidates, chances)
                memory = Memory(past.states, torch.cat([past.starts, chances[:, 0]]), together)
                threads = Threads.among(together, memory.starts, everyone, shortlist, chances)
            memory = memory.with_states(own)
            if depth == self.config.live_layers:
                later = pick(self._tensor(features.later_pairs), shortlist) * self.kept_later_pairs
                next_own = self._tensor(features.next_own)
                grid, own = self.hindsight(grid, own, choices.candidates, chances, together, later, next_own)
            grid, own, decision = self.layers[depth](grid, own, memory.states, choices, threads)
            links = decision.links
            output.decisions.append(decision)
            output.memories.append(memory)
        return output

    def _decided(self, log_chances: Tensor) -> Tensor:
        """In training, some decisions are drawn at random, so that later layers learn to meet mistakes."""
        links = log_chances.exp()
        if not self.training or Part.SAMPLING in self.config.without:
            return links
        drawn = torch.zeros_like(links).scatter_(1, torch.multinomial(links, 1), 1)
        return torch.where(torch.rand_like(links[:, :1]) < _SAMPLED_DECISIONS, drawn, links)

    def _no_memory(self) -> Memory:
        empty = self.kept_pairs.new_zeros
        return Memory(empty(0, self.config.width), empty(0), empty(0, 0))

    def _tensor(self, array: np.ndarray | None) -> Tensor:
        return torch.as_tensor(array, device=self.device)
