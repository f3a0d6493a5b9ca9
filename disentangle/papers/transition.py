"""The transition-based model: Liu et al. 2020, section 4. Numbers in brackets are its equations."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from disentangle.papers.config import PaperConfig

BUILD = 0
"""The first action. Action k + 1 updates session k."""

_IMPOSSIBLE = -1e4
_OWN_LOSS = 0.5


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


class Transition(nn.Module):
    def __init__(self, config: PaperConfig, *, offline: bool = False) -> None:
        """The `offline` teacher has LSTMs that read both ways."""
        super().__init__()
        hidden = config.hidden
        self._most_sessions = config.most_conversations
        self.words = nn.Embedding(config.vocabulary, config.text_width)
        self.message, self.context, self.session = (
            nn.LSTM(inputs, hidden // (1 + offline), batch_first=True, bidirectional=offline)
            for inputs in (config.text_width, hidden, hidden)
        )
        self.attention = nn.Sequential(
            nn.Linear(hidden, hidden, False), nn.Tanh(), nn.Linear(hidden, 1, False)
        )
        self.new_session = nn.Linear(2 * hidden, hidden, bias=False)
        for parameter in self.parameters():
            nn.init.normal_(parameter, std=0.1)

    def forward(self, pieces: Tensor, history: History) -> Tensor:
        """Log-chances of each action, with every earlier decision given."""
        messages, contexts = self._encoded(pieces)
        slices = torch.arange(len(messages), device=messages.device)[:, None, None]
        members = messages[slices, history.members[..., : int(history.sizes.max())]].flatten(0, 1)
        packed = pack_padded_sequence(members, history.sizes.flatten().cpu(), True, enforce_sorted=False)
        after = self.session(packed)[1][0].transpose(0, 1).reshape(messages.shape)
        return self.scores(
            messages, contexts, after[slices, history.latest], history.latest >= 0
        ).log_softmax(-1)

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
            states[row], cells[row] = self.session(message[None], (states[row], cells[row]))[1]  # (7)
        return sessions

    def _encoded(self, pieces: Tensor) -> tuple[Tensor, Tensor]:
        """Each message (2, 3), and the context before it (4)."""
        flat = pieces.flatten(0, 1)
        packed = pack_padded_sequence(self.words(flat), (flat > 0).sum(1).cpu(), True, enforce_sorted=False)
        words = self.message(packed)[0]
        salience = pad_packed_sequence(words._replace(data=self.attention(words.data)), True, _IMPOSSIBLE)[0]
        messages = (salience.softmax(1).mT @ pad_packed_sequence(words, True)[0]).view(*pieces.shape[:2], -1)
        return messages, functional.pad(self.context(messages)[0][:, :-1], (0, 0, 1, 0))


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
