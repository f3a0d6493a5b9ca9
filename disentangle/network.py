"""The one network definition that serves training, bulk and live labelling."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from disentangle.config import ModelConfig
from disentangle.features import PAIRS_OF, Features, LaterPairs, Pairs
from disentangle.layers import Decision, Hindsight, Layer, mlp
from disentangle.messages import INTENTS
from disentangle.observer import TRAITS_OF, Traits
from disentangle.parts import Part
from disentangle.threads import Threads, extend_together

_TEXT_DROPOUT = 0.5
_NO_SPREAD = 1e-6
_SAMPLED_DECISIONS = 0.25


class Memory(NamedTuple):
    """What a layer keeps of the messages within reach. It never depends on later ones."""

    states: Tensor
    starts: Tensor
    together: Tensor

    def select(self, indexes: np.ndarray) -> "Memory":
        kept = torch.from_numpy(indexes).to(self.states.device)
        together = self.together
        if len(together):
            together = together.index_select(0, kept).gather(1, kept.expand(len(kept), -1))
        return Memory(self.states[kept], self.starts[kept] if len(self.starts) else self.starts, together)


class Output(NamedTuple):
    first_intents: Tensor
    """From the message alone, before it is compared with any other."""
    decisions: list[Decision]
    memories: list[Memory]


class Network(nn.Module):
    text_centre: Tensor
    text_whitening: Tensor
    kept_traits: Tensor
    kept_pairs: Tensor
    kept_later_pairs: Tensor

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        width, traits = config.width, len(Traits._fields)
        self.register_buffer("text_centre", torch.zeros(config.text_width))
        self.register_buffer("text_whitening", torch.eye(config.text_width))
        self._register_kept("kept_traits", Traits._fields, TRAITS_OF)
        self._register_kept("kept_pairs", Pairs._fields, PAIRS_OF)
        self._register_kept("kept_later_pairs", LaterPairs._fields, PAIRS_OF)
        self.text_dropout = nn.Dropout(_TEXT_DROPOUT)
        # A narrow view of the text leaves less room to memorise the small corpora.
        self.gist = nn.Linear(config.text_width, width // 2, bias=False)
        self.message = mlp(width // 2 + traits, 2 * width, width)
        self.intent = mlp(config.text_width + traits, width, len(INTENTS))
        self.read_intent = None if Part.INTENT in config.without else nn.Linear(len(INTENTS), width)
        self.pair = mlp(len(Pairs._fields), 2 * width, width)
        self.layers = nn.ModuleList(Layer(config, first=not depth) for depth in range(config.live_layers + 1))
        self.hindsight = Hindsight(width)

    def fit_text(self, vectors: np.ndarray) -> None:
        """Learn what the encoder's vectors have in common."""
        sample = self._tensor(vectors).float()
        self.text_centre.copy_(sample.mean(0))
        variances, directions = torch.linalg.eigh(sample.T.cov(correction=0))
        spreads = variances.clamp(min=0).sqrt()
        self.text_whitening.copy_(directions / (spreads + spreads.mean() / 2 + _NO_SPREAD))

    def topics(self, vectors: np.ndarray) -> np.ndarray:
        """A few directions dominate the encoder's vectors. With those evened out, a cosine measures topic."""
        whitened = (self._tensor(vectors) - self.text_centre) @ self.text_whitening
        return functional.normalize(whitened).cpu().numpy()

    def forward(self, features: Features, memories: Sequence[Memory] = ()) -> Output:
        """Read a block of messages. Features that look ahead switch on the last, settling layer."""
        candidates, present, allowed = map(
            self._tensor, (features.candidates, features.present, features.allowed)
        )
        pairs = self._tensor(features.pairs) * self.kept_pairs
        text = functional.normalize(self._tensor(features.vectors) - self.text_centre)
        text = self.text_dropout(text * self.config.text_width**0.5 / 2)
        traits = 2 * self._tensor(features.traits) * self.kept_traits
        first_intents = self.intent(torch.cat([text, traits], 1)).float().log_softmax(1)
        own, grid = self.message(torch.cat([self.gist(text), traits], 1)), self.pair(pairs)
        if self.read_intent:
            own = own + self.read_intent(first_intents.exp())

        output = Output(first_intents, [], [])
        for depth in range(self.config.live_layers + (features.later_pairs is not None)):
            past = memories[depth] if memories else self._no_memory()
            memory, threads = past._replace(states=torch.cat([past.states.to(own.dtype), own])), None
            if output.decisions:
                with torch.no_grad(), torch.autocast(own.device.type, enabled=False):
                    links = self._decided(output.decisions[-1])
                    together = extend_together(past.together, candidates, links)
                    memory = Memory(memory.states, torch.cat([past.starts, links[:, 0]]), together)
                    among = together.take(candidates[:, :, None] * len(together) + candidates[:, None])
                    threads = Threads.among(among, present, links, memory.starts[candidates], pairs)
            if depth == self.config.live_layers:
                later_pairs = self._tensor(features.later_pairs) * self.kept_later_pairs
                next_own = self._tensor(features.next_own)
                grid, own = self.hindsight(grid, own, candidates, links, together, later_pairs, next_own)
            grid, own, decision = self.layers[depth](
                grid, own, memory.states, candidates, present, allowed, threads
            )
            output.decisions.append(decision)
            output.memories.append(memory)
        return output

    def _decided(self, decision: Decision) -> Tensor:
        """In training, some decisions are drawn at random, so that later layers learn to meet mistakes."""
        links = decision.links.exp()
        if not self.training or Part.SAMPLING in self.config.without:
            return links
        drawn = torch.zeros_like(links).scatter_(1, torch.multinomial(links, 1), 1)
        return torch.where(torch.rand_like(links[:, :1]) < _SAMPLED_DECISIONS, drawn, links)

    def _no_memory(self) -> Memory:
        empty = self.text_centre.new_zeros
        return Memory(empty(0, self.config.width), empty(0), empty(0, 0))

    def _tensor(self, array: np.ndarray | None) -> Tensor:
        return torch.as_tensor(array, device=self.text_centre.device)

    def _register_kept(self, buffer: str, names: Sequence[str], parts: Mapping[Part, Sequence[str]]) -> None:
        dropped = {name for part in self.config.without for name in parts.get(part, ())}
        self.register_buffer(buffer, torch.tensor([float(name not in dropped) for name in names]), False)
