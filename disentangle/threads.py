"""Turns reply probabilities into soft conversations."""

from typing import NamedTuple

import torch
from torch import Tensor

from disentangle.choices import Choices
from disentangle.features import Pairs

_NEGLIGIBLE = 1e-4
_SAME_SPEAKER = Pairs._fields.index("same_speaker")
_SIMILARITY = Pairs._fields.index("similarity")
_COUNTED = [
    Pairs._fields.index(name)
    for name in (
        "same_speaker",
        "mentions_them",
        "mentioned_by_them",
        "adjacent",
        "their_last",
        "short_gap",
        "word_overlap",
        "rare_words",
    )
]
SUMMARY_WIDTH = len(_COUNTED) + 5


def extend_together(together: Tensor, candidates: Tensor, links: Tensor) -> Tensor:
    """Add new messages to the matrix of chances that two messages share a conversation.

    A message is with an earlier one as far as its parent is: S[i, j] = Σ P[i, k]·S[k, j], and S[i, i] = 1.
    That is the covariance of x = P·x + noise with unit variances, so two triangular solves give a whole
    block at once, and the same result as one message at a time.
    """
    old, new = len(together), len(links)
    # Products of tiny chances would become denormal numbers, which are very slow.
    replies = torch.threshold(links[:, 1:], _NEGLIGIBLE, 0)
    parents = links.new_zeros(new, old + new).scatter_add_(1, candidates[:, 1:], replies)
    if new == 1:
        with_past = torch.threshold(parents[:, :old] @ together, _NEGLIGIBLE**2, 0)
        return _bordered(together, with_past, links.new_ones(1, 1))
    identity = torch.eye(new, device=links.device)
    paths = torch.linalg.solve_triangular(identity - parents[:, old:], identity, upper=False)
    paths = torch.threshold(paths, _NEGLIGIBLE**2, 0)
    into_past = paths @ parents[:, :old]
    with_past = torch.threshold(into_past @ together, _NEGLIGIBLE**2, 0)
    inherited = with_past @ into_past.T
    noise = torch.linalg.solve_triangular(paths**2, 1 - inherited.diagonal()[:, None], upper=False)
    return _bordered(together, with_past, inherited + (paths * noise.T) @ paths.T)


def _bordered(together: Tensor, with_past: Tensor, among_new: Tensor) -> Tensor:
    old, size = len(together), len(together) + len(among_new)
    whole = together.new_empty(size, size)
    whole[:old, :old], whole[:old, old:] = together, with_past.T
    whole[old:, :old], whole[old:, old:] = with_past, among_new
    return whole


class Threads(NamedTuple):
    """For each message and shortlisted candidate, the state of that candidate's conversation."""

    members: Tensor
    """Among the shortlist."""
    size: Tensor
    summary: Tensor

    @classmethod
    def among(
        cls, together: Tensor, starts: Tensor, everyone: Choices, shortlist: Tensor, links: Tensor
    ) -> "Threads":
        """`starts` is each message's chance of being a first one, and `links` are over the shortlist."""
        candidates, pairs = everyone.candidates, everyone.pairs
        chances = together.take(
            candidates.gather(1, shortlist)[:, :, None] * len(together) + candidates[:, None]
        )
        earlier = everyone.present.clone()
        earlier[:, 0] = False
        itself = shortlist[:, :, None] == torch.arange(candidates.shape[1], device=shortlist.device)
        all_members = torch.where(
            earlier.gather(1, shortlist)[:, :, None] & earlier[:, None], chances, itself
        )
        members = all_members.gather(2, shortlist[:, None].expand(-1, shortlist.shape[1], -1))
        size, first = all_members.sum(2, keepdim=True), starts[candidates]
        shares = torch.stack([first, first * pairs[..., _SAME_SPEAKER], pairs[..., _SIMILARITY]], 2)
        totals = all_members @ torch.cat([shares, pairs[..., _COUNTED]], 2)
        summary = [
            size.log() / 2,
            members @ links[..., None],
            totals[..., :2],
            totals[..., 2:3] / size.sqrt(),
            totals[..., 3:].log1p(),
        ]
        return cls(members, members.sum(2, keepdim=True), torch.cat(summary, 2))

    def states(self, grid: Tensor) -> Tensor:
        """Each conversation's mean pair vector, with its summary."""
        means = (self.members / self.size) @ grid
        return torch.cat([means, self.summary.to(means.dtype)], 2)
