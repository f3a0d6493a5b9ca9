"""The one network definition that serves training, bulk and live labelling."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from disentangle.config import ModelConfig
from disentangle.features import PAIRS_OF, Features, LaterPairs, Pairs
from disentangle.layers import Decision, Hindsight, Layer, mlp
from disentangle.messages import INTENTS
from disentangle.observer import TRAITS_OF, Traits
from disentangle.parts import Part
from disentangle.threads import Threads, extend_together

_TEXT_DROPOUT = 0.3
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
    kept_traits: Tensor
    kept_pairs: Tensor
    kept_later_pairs: Tensor

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        width, message_width = config.width, config.text_width + len(Traits._fields)
        self.register_buffer("text_centre", torch.zeros(config.text_width))
        self._register_kept("kept_traits", Traits._fields, TRAITS_OF)
        self._register_kept("kept_pairs", Pairs._fields, PAIRS_OF)
        self._register_kept("kept_later_pairs", LaterPairs._fields, PAIRS_OF)
        self.text_dropout = nn.Dropout(_TEXT_DROPOUT)
        self.message = mlp(message_width, 2 * width, width)
        self.intent = mlp(message_width, width, len(INTENTS))
        self.read_intent = None if Part.INTENT in config.without else nn.Linear(len(INTENTS), width)
        self.pair = mlp(len(Pairs._fields), 2 * width, width)
        self.layers = nn.ModuleList(Layer(config, first=not depth) for depth in range(config.live_layers + 1))
        self.hindsight = Hindsight(width)

    def centred(self, vectors: np.ndarray) -> np.ndarray:
        """All sentence vectors point roughly one way; without that, their cosine measures topic."""
        centred = vectors.astype(np.float32) - self.text_centre.cpu().numpy()
        return centred / np.linalg.norm(centred, axis=1, keepdims=True)  # type: ignore[no-any-return]

    def forward(self, features: Features, memories: Sequence[Memory] = ()) -> Output:
        """Read a block of messages. Features that look ahead switch on the last, settling layer."""
        candidates, present, allowed = map(
            self._tensor, (features.candidates, features.present, features.allowed)
        )
        pairs = self._tensor(features.pairs) * self.kept_pairs
        text = self.text_dropout(self._tensor(features.vectors) * self.config.text_width**0.5 / 2)
        message = torch.cat([text, 2 * self._tensor(features.traits) * self.kept_traits], 1)
        first_intents = self.intent(message).float().log_softmax(1)
        own, grid = self.message(message), self.pair(pairs)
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
