"""The transition-based model: Liu et al. 2020, section 4. Numbers in brackets are its equations."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from disentangle.papers.config import PaperConfig

BUILD = 0
"""The first action. Action k + 1 updates session k."""

_IMPOSSIBLE = -1e4
_OWN_LOSS = 0.5
_LENGTH_GROUPS = 4


class History(NamedTuple):
    """Where a slice's messages have been put. A row for each slice and message."""

    members: Tensor
    """The messages of its session up to itself, first to last, and then padding."""
    sizes: Tensor
    latest: Tensor
    """The last earlier message of each session, or -1 if that is not built yet."""

    @classmethod
    def of(cls, sessions: Tensor) -> "History":
        positions = torch.arange(sessions.shape[1], device=sessions.device)
        same = (sessions[:, :, None] == sessions[:, None]).tril()
        placed = torch.where(functional.one_hot(sessions).bool(), positions[:, None], -1).cummax(1).values
        latest = functional.pad(placed[:, :-1], (0, 0, 1, 0), value=-1)
        return cls((~same).int().argsort(dim=2, stable=True), same.sum(2), latest)

    def actions(self, true: Tensor) -> Tensor:
        """What would put each message in its true session."""
        built = self.latest.gather(2, true[..., None].clamp(max=self.latest.shape[2] - 1))[..., 0] >= 0
        return torch.where(built & (true < self.latest.shape[2]), true + 1, BUILD)


class Lstm(nn.Module):
    """For padded sequences. PyTorch's packed ones are many times slower to train on a CPU."""

    def __init__(self, inputs: int, hidden: int, *, both_ways: bool) -> None:
        super().__init__()
        self.onward = nn.LSTM(inputs, hidden // (1 + both_ways), batch_first=True)
        self.back = nn.LSTM(inputs, hidden // 2, batch_first=True) if both_ways else None

    def forward(self, sequences: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """The state at each place, and that of each sequence as a whole."""
        rows = torch.arange(len(sequences), device=sequences.device)
        states = self.onward(sequences)[0]
        whole = states[rows, lengths - 1]
        if self.back is None:
            return states, whole
        mirror = (
            rows[:, None],
            (lengths[:, None] - 1 - torch.arange(sequences.shape[1], device=rows.device)).abs(),
        )
        back = self.back(sequences[mirror])[0][mirror]
        return torch.cat([states, back], 2), torch.cat([whole, back[:, 0]], 1)


class Transition(nn.Module):
    def __init__(self, config: PaperConfig, *, offline: bool = False) -> None:
        """The `offline` teacher has LSTMs that read both ways."""
        super().__init__()
        hidden = config.hidden
        self._most_sessions = config.most_conversations
        self.words = nn.Embedding(config.vocabulary, config.text_width)
        self.message, self.context, self.session = (
            Lstm(inputs, hidden, both_ways=offline) for inputs in (config.text_width, hidden, hidden)
        )
        self.attention = nn.Sequential(
            nn.Linear(hidden, hidden, False), nn.Tanh(), nn.Linear(hidden, 1, False)
        )
        self.new_session = nn.Linear(2 * hidden, hidden, bias=False)
        for parameter in self.parameters():
            nn.init.normal_(parameter, std=0.1)
        self.words.requires_grad_(False)

    def forward(self, pieces: Tensor, history: History) -> Tensor:
        """Log-chances of each action, with every earlier decision given."""
        messages, contexts = self._encoded(pieces)
        slices = torch.arange(len(messages), device=messages.device)[:, None, None]
        flat = messages.flatten(0, 1)
        after = _by_length(
            lambda members, sizes: self.session(functional.embedding(members, flat), sizes)[1],
            (history.members + slices * messages.shape[1]).flatten(0, 1),
            history.sizes.flatten(),
        )
        sessions = after.view(messages.shape)[slices, history.latest]
        return self.scores(messages, contexts, sessions, history.latest >= 0).float().log_softmax(-1)

    def scores(self, messages: Tensor, contexts: Tensor, sessions: Tensor, built: Tensor) -> Tensor:
        """(5, 6), with the sessions that are not built masked (8)."""
        pooled = (sessions * built[..., None]).sum(-2) / built.sum(-1, keepdim=True).clamp(min=1)
        new = self.new_session(torch.cat([pooled, contexts], -1))
        scores = (torch.cat([new[..., None, :], sessions], -2) @ messages[..., None])[..., 0]
        return scores.masked_fill(~functional.pad(built, (1, 0), value=True), _IMPOSSIBLE)

    def sessions_of(self, pieces: Tensor) -> list[int]:
        """Reads one slice online, by its own decisions."""
        (messages,), (contexts,) = self._encoded(pieces[None])
        states, cells = messages.new_zeros(2, self._most_sessions, messages.shape[1])
        places, sessions = torch.arange(self._most_sessions, device=messages.device), list[int]()
        for message, context in zip(messages, contexts, strict=True):
            count = max(sessions, default=-1) + 1
            scores = self.scores(message, context, states, places < count)
            if count == self._most_sessions:
                scores[BUILD] = _IMPOSSIBLE
            action = int(scores.argmax())
            sessions.append(count if action == BUILD else action - 1)
            row = slice(sessions[-1], sessions[-1] + 1)
            states[row], cells[row] = self.session.onward(message[None], (states[row], cells[row]))[1]  # (7)
        return sessions

    def _encoded(self, pieces: Tensor) -> tuple[Tensor, Tensor]:
        """Each message (2, 3), and the context before it (4)."""
        flat = pieces.flatten(0, 1)
        messages = _by_length(self._attended, flat, (flat > 0).sum(1)).unflatten(0, pieces.shape[:2])
        contexts = self.context(messages, pieces.new_full(pieces.shape[:1], pieces.shape[1]))[0]
        return messages, functional.pad(contexts[:, :-1], (0, 0, 1, 0))

    def _attended(self, pieces: Tensor, lengths: Tensor) -> Tensor:
        words = self.message(self.words(pieces), lengths)[0]
        salience = self.attention(words).masked_fill(pieces[..., None] == 0, _IMPOSSIBLE)
        return (salience.softmax(1).mT @ words)[:, 0]  # type: ignore[no-any-return]


def _by_length(read: Callable[[Tensor, Tensor], Tensor], sequences: Tensor, lengths: Tensor) -> Tensor:
    """Reads padded sequences in groups of like length, so that little is spent on padding."""
    order = lengths.argsort()
    parts = [
        read(sequences[rows, : int(lengths[rows[-1]])], lengths[rows]) for rows in order.chunk(_LENGTH_GROUPS)
    ]
    return torch.cat(parts)[order.argsort()]


def sampled(sessions: Tensor, share: float) -> Tensor:
    """Decision sampling: that share of messages go to the session of a random earlier one."""
    positions = torch.arange(sessions.shape[1], device=sessions.device)
    earlier = sessions.gather(1, (torch.rand(sessions.shape, device=sessions.device) * positions).long())
    return torch.where(torch.rand(sessions.shape, device=sessions.device) < share, earlier, sessions)


def masked_loss(log_chances: Tensor, actions: Tensor, teacher: Tensor | None = None) -> Tensor:
    """(8 to 10), as a mean over messages."""
    own = functional.nll_loss(log_chances.mT, actions)
    if teacher is None:
        return own
    return _OWN_LOSS * own - (1 - _OWN_LOSS) * (teacher.exp() * log_chances).sum(2).mean()
