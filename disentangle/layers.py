"""The network's building blocks. A grid has one vector for each message and candidate."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from disentangle.choices import Choices
from disentangle.config import ModelConfig
from disentangle.features import LOOKAHEAD, LaterPairs, Pairs
from disentangle.messages import INTENTS
from disentangle.parts import Part
from disentangle.threads import SUMMARY_WIDTH, Threads

_HEADS = 2
_IMPOSSIBLE = -1e4
_DROPOUT = 0.1


class Decision(NamedTuple):
    """One layer's opinion, as log-probabilities."""

    candidates: Tensor
    links: Tensor
    """U2U: which candidate the message replies to."""
    conversations: Tensor | None
    """U2T: which conversation it updates, shared among that one's members; the first builds a new one."""
    intents: Tensor
    threads: Threads | None

    def joint(self) -> Tensor:
        """Both heads' chances for each candidate."""
        heads = [head.exp() for head in (self.links, self.conversations) if head is not None]
        return torch.stack(heads).mean(0)


def kept(features: Sequence[str], parts: Mapping[Part, Sequence[str]], config: ModelConfig) -> Tensor:
    """Zero for each feature of a part that is left out, and one for the others."""
    dropped = {name for part in config.without for name in parts.get(part, ())}
    return torch.tensor([float(name not in dropped) for name in features])


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(inplace=True), nn.Linear(hidden, outputs))


class RowAttention(nn.Module):
    """A pre-norm transformer block in which a message's candidates see one another."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.query = nn.Linear(width, _HEADS * width)
        self.merge = nn.Linear(_HEADS * width, width)
        self.refine = nn.Sequential(nn.LayerNorm(width), mlp(width, 2 * width, width))

    def forward(self, grid: Tensor, present: Tensor) -> Tensor:
        # The grid is its own keys and values: their projections fold into `query` and `merge`.
        # On rows this short, that is several times faster than PyTorch's fused attention.
        rows, candidates, width = grid.shape
        normed = self.norm(grid)
        queries = self.query(normed).view(rows, -1, width)
        absent = (~present[:, None] * _IMPOSSIBLE).to(queries.dtype)
        attention = torch.baddbmm(absent, queries, normed.mT, alpha=width**-0.5).softmax(2)
        grid = grid + self.merge((attention @ normed).view(rows, candidates, -1))
        return grid + self.refine(grid)  # type: ignore[no-any-return]


class Meeting(nn.Module):
    """Adds to the grid what each message and each of its candidates are, and how the two fit."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.as_reply, self.as_parent = (
            nn.Sequential(nn.LayerNorm(width), nn.Dropout(_DROPOUT), nn.Linear(width, 2 * width))
            for _ in range(2)
        )

    def forward(self, grid: Tensor, own: Tensor, states: Tensor, candidates: Tensor) -> Tensor:
        reply, reply_gate = self.as_reply(own)[:, None].chunk(2, 2)
        parent, parent_gate = (
            functional.embedding(candidates, half)
            for half in self.as_parent(states.flatten(0, -2)).chunk(2, 1)
        )
        return torch.addcmul(grid + reply + parent, reply_gate, parent_gate)


class Screen(nn.Module):
    """A quick look at every candidate, so that the layers need only weigh the likely ones."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.pair = mlp(len(Pairs._fields), width, width)
        self.meeting = Meeting(width)
        self.u2u = nn.Linear(width, 1)

    def forward(self, own: Tensor, states: Tensor, choices: Choices) -> tuple[Tensor, Tensor]:
        grid = self.meeting(self.pair(choices.pairs), own, states, choices.candidates)
        return grid, self.u2u(grid.relu())


class Layer(nn.Module):
    """Refines the grid and the message states, and gives a decision."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        width, state_width = config.width, config.width + SUMMARY_WIDTH
        self.meeting = Meeting(width)
        self.read_states = None if Part.STATES in config.without else nn.Linear(state_width, width)
        self.attention = RowAttention(width)
        self.norm = nn.LayerNorm(width)
        self.u2u = nn.Linear(width, 1)
        self.u2t = None if Part.U2T in config.without else mlp(state_width, width // 2, 1)
        self.update = nn.Sequential(nn.Dropout(_DROPOUT), mlp(2 * width, 2 * width, width))
        self.intent = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, len(INTENTS)))

    def forward(
        self, grid: Tensor, own: Tensor, states: Tensor, choices: Choices, threads: Threads
    ) -> tuple[Tensor, Tensor, Decision]:
        grid = self.meeting(grid, own, states, choices.candidates)
        if self.read_states:
            grid = grid + self.read_states(threads.states(grid))
        grid = self.attention(grid, choices.present)
        normed = self.norm(grid)
        links = choices.log_chances(self.u2u(normed))
        conversations = None
        if self.u2t:
            conversations = choices.log_chances(self.u2t(threads.states(normed)) - threads.size.log())
        replied_to = (links.exp()[:, None] @ normed)[:, 0]
        own = own + self.update(torch.cat([own, replied_to], 1))
        intents = self.intent(own).float().log_softmax(1)
        return grid, own, Decision(choices.candidates, links, conversations, intents, threads)


class Hindsight(nn.Module):
    """Tells each message what the next few said of it and of its candidates."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.message = nn.Sequential(nn.Dropout(_DROPOUT), mlp(3 * width + 3, 2 * width, width))
        self.pair = mlp(len(LaterPairs._fields) + 3, width // 2, width)

    def forward(
        self,
        grid: Tensor,
        own: Tensor,
        candidates: Tensor,
        links: Tensor,
        together: Tensor,
        later_pairs: Tensor,
        next_own: Tensor,
    ) -> tuple[Tensor, Tensor]:
        rows = torch.arange(len(own), device=own.device)
        old = len(together) - len(own)
        parents = candidates - old
        age = rows[:, None] - parents
        chance, best = (links * ((parents >= 0) & (age > 0) & (age <= LOOKAHEAD))).topk(min(3, age.shape[1]))
        replies = self.norm(grid[rows[:, None], best]) * chance[..., None]
        targets = parents.gather(1, best).clamp(min=0).flatten()
        replied = chance.new_zeros(len(own), 1).index_add_(0, targets, chance.view(-1, 1))
        said = replies.new_zeros(own.shape).index_add_(0, targets, replies.flatten(0, 1)) / replied.clamp(
            min=1
        )

        following = (rows + 1).clamp(max=rows[-1]) + old
        speaks_again, followed = (next_own != rows + old)[:, None], (following != rows + old)[:, None]
        sequel = [own[next_own - old] * speaks_again, own[following - old] * followed]
        own = own + self.message(torch.cat([said, *sequel, replied.log1p(), speaks_again, followed], 1))

        ahead = rows - rows[:, None]
        goes_on = (0.9 ** ahead.clamp(0, LOOKAHEAD) * ((ahead > 0) & (ahead <= LOOKAHEAD))) @ together[old:]
        joined = [
            together[next_own[:, None], candidates] * speaks_again,
            together[following[:, None], candidates] * followed,
            goes_on.gather(1, candidates).log1p(),
        ]
        return grid + self.pair(torch.cat([later_pairs, torch.stack(joined, 2)], 2)), own
