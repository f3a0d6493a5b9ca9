"""MuiDial: Jiang et al. 2022, sections 2.1 to 2.4. Numbers in brackets are its equations."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from disentangle.messages import INTENTS
from disentangle.papers.config import PaperConfig
from disentangle.papers.inputs import Inputs

SPEAKERS = 32
"""Places for a slice's speakers. Any beyond that share the last."""

_INTENT_WEIGHT = 0.4
_MUTUAL_WEIGHT = 0.4
_EPSILON = 1e-5
# Without it, the few inputs for people are drowned by the many for text.
_EMPHASIS = 8


class Chances(NamedTuple):
    intents: Tensor | None
    """As scores."""
    heads: list[Tensor]
    """For U2U and U2T, or the one that is left: whether each row is with each earlier column."""


class MuiDial(nn.Module):
    cut_offs: Tensor
    """One for each head."""

    def __init__(self, config: PaperConfig) -> None:
        super().__init__()
        hidden, width = config.hidden, config.text_width + 2 * SPEAKERS + 1
        self.intent = None if "intent" in config.without else IntentEncoder(width, hidden)
        self.context = nn.LSTM(
            width + len(INTENTS) * bool(self.intent), hidden, batch_first=True, bidirectional=True
        )
        self.u2u = None if "u2u" in config.without else U2UDial(2 * hidden)
        self.u2t = None if "u2t" in config.without else U2TDial(2 * hidden, config.most_conversations)
        self.register_buffer("cut_offs", torch.full([bool(self.u2u) + bool(self.u2t)], 0.6))

    def forward(self, inputs: Inputs) -> Chances:
        utterances = torch.cat([inputs.text.float(), heuristics(inputs)], 2)
        intents = self.intent(utterances) if self.intent else None
        states = self.context(utterances if intents is None else torch.cat([utterances, intents], 2))[
            0
        ]  # (5)
        with torch.autocast(states.device.type, enabled=False):
            heads = [through_replies(self.u2u(states.float()))] if self.u2u else []
            heads += [through_threads(self.u2t(states.float()))] if self.u2t else []
        return Chances(intents, heads)


class IntentEncoder(nn.Module):
    """(3)"""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(width, hidden, batch_first=True, bidirectional=True)
        self.mlp = nn.Sequential(
            nn.Linear(2 * hidden, hidden),
            nn.ReLU(),
            nn.Linear(hidden, hidden),
            nn.ReLU(),
            nn.Linear(hidden, len(INTENTS)),
        )

    def forward(self, utterances: Tensor) -> Tensor:
        return self.mlp(self.lstm(utterances)[0]).float()  # type: ignore[no-any-return]


class U2UDial(nn.Module):
    """Whether each row replies to each earlier column (6)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.pointer = nn.Linear(width, width, bias=False)

    def forward(self, states: Tensor) -> Tensor:
        return _lower(torch.sigmoid(self.pointer(states) @ states.mT))


class U2TDial(nn.Module):
    """Which thread each message belongs to (7, 8)."""

    def __init__(self, width: int, threads: int) -> None:
        super().__init__()
        self.first_states = nn.Parameter(torch.randn(threads, width))
        self.coupling = nn.Linear(width, width, bias=False)
        self.output = nn.Linear(threads, threads, bias=False)
        self.attention = nn.Linear(width, threads)
        # From small random weights all threads' states come out alike, and training barely parts them.
        nn.init.normal_(self.attention.weight, std=4)
        self.coupling.weight.data = 3 * torch.eye(width)
        self.output.weight.data = 6 * torch.eye(threads)

    def forward(self, states: Tensor) -> Tensor:
        # A thread's state is a weighted sum of earlier messages, so only their weights need be kept.
        coupled = self.coupling(states)
        fits, salience = (coupled @ states.mT).unbind(1), functional.linear(states, self.attention.weight)
        scores = coupled[:, 0] @ self.first_states.T
        shares: list[Tensor] = []
        weighted: list[Tensor] = []
        total = torch.zeros_like(scores)
        for index, salient in enumerate(salience.unbind(1)):
            if index:
                scores = (fits[index][:, None, :index] @ torch.stack(weighted, 1))[:, 0] / total
            shares.append(scores.softmax(1))
            weight = torch.tanh(shares[-1] * salient + self.attention.bias).exp()
            weighted.append(weight * shares[-1])
            total = total + weight
        return self.output(torch.stack(shares, 1)).softmax(2)  # type: ignore[no-any-return]


def heuristics(inputs: Inputs) -> Tensor:
    """Speaker, time and mentions (2). Topic and entities need no slice, so they come with the text."""
    same = inputs.speakers[:, :, None] == inputs.speakers[:, None]
    first = ~same.tril(-1).any(2)
    index = (first.cumsum(1) - 1).gather(1, same.int().argmax(2)).clamp(max=SPEAKERS - 1)
    speakers = functional.one_hot(index, SPEAKERS).float()
    named = (inputs.addressees[..., None] == inputs.speakers[:, None, None]).any(2).tril()
    mentioned = (named & first[:, None]).float() @ speakers
    mentions = (speakers[..., None] * mentioned[:, :, None]).cumsum(1)
    with_speaker = (speakers[:, :, None] @ (mentions + mentions.mT))[:, :, 0]
    minutes = (inputs.times - inputs.times[:, :1]).clamp(min=0)[..., None] / 60
    return torch.cat([_EMPHASIS * speakers, minutes.log1p(), _EMPHASIS * with_speaker.log1p()], 2)


def through_replies(replies: Tensor) -> Tensor:
    """The thread-based transformation of U2U (9)."""
    length = replies.shape[1]
    columns = torch.arange(length, device=replies.device)
    identity = torch.eye(length, device=replies.device).expand_as(replies)
    rows = [identity[:, 0]]
    for row, parents in enumerate(replies.unbind(1)[1:], 1):
        summed = (parents[:, None, :row] @ torch.stack(rows, 1))[:, 0]
        rows.append(summed / (row - columns).clamp(min=1) + identity[:, row])
    return torch.stack(rows, 1)


def through_threads(belonging: Tensor) -> Tensor:
    """The thread-based transformation of U2T (10)."""
    return _lower(belonging @ belonging.mT)


def mutual_loss(chances: Chances, conversations: Tensor, intents: Tensor, turn: int) -> Tensor:
    """The heads take turns, and each is drawn towards the other as it stands (11 to 13)."""
    length, turn = conversations.shape[1], turn % len(chances.heads)
    rows, columns = torch.tril_indices(length, length, device=conversations.device)
    heads = [head[:, rows, columns].clamp(_EPSILON, 1 - _EPSILON) for head in chances.heads]
    true = (conversations[:, rows] == conversations[:, columns]).float()
    terms = []
    if chances.intents is not None:
        known = (intents >= 0).sum().clamp(min=1)
        terms.append(
            (_INTENT_WEIGHT, functional.cross_entropy(chances.intents.mT, intents, reduction="sum") / known)
        )
    if len(heads) == 2:
        u2u, u2t = (head if index == turn else head.detach() for index, head in enumerate(heads))
        divergence = u2u * (u2u / u2t).log() + (1 - u2u) * ((1 - u2u) / (1 - u2t)).log()
        terms.append((_MUTUAL_WEIGHT, divergence.mean()))
    own = (1 - sum(weight for weight, _ in terms)) * functional.binary_cross_entropy(heads[turn], true)
    return sum((weight * term for weight, term in terms), own)


def vote(heads: Tensor, cut_offs: Tensor) -> list[int]:
    """A message joins the earlier one that the heads are surest of, among those that all pass."""
    agreed = (heads.prod(0) * (heads > cut_offs[:, None, None]).all(0)).tril(-1)
    conversations: list[int] = []
    for row, (chance, parent) in enumerate(zip(*(each.tolist() for each in agreed.max(1)), strict=True)):
        conversations.append(conversations[parent] if chance else row)
    return conversations


def _lower(matrix: Tensor) -> Tensor:
    return matrix.tril(-1) + torch.eye(matrix.shape[-1], device=matrix.device)
