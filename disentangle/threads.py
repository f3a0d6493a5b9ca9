"""Turns reply probabilities into soft conversations."""

from typing import NamedTuple

import torch
from torch import Tensor

from disentangle.features import Pairs

_NEGLIGIBLE = 1e-4
_SAME_SPEAKER = Pairs._fields.index("same_speaker")
_COUNTED = [
    Pairs._fields.index(name)
    for name in ("same_speaker", "mentions_them", "mentioned_by_them", "adjacent", "their_last", "rare_words")
]
SUMMARY_WIDTH = len(_COUNTED) + 4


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
    identity = torch.eye(new, device=links.device)
    paths = torch.linalg.solve_triangular(identity - parents[:, old:], identity, upper=False)
    paths = torch.threshold(paths, _NEGLIGIBLE**2, 0)
    into_past = paths @ parents[:, :old]
    with_past = torch.threshold(into_past @ together, _NEGLIGIBLE**2, 0)
    inherited = with_past @ into_past.T
    noise = torch.linalg.solve_triangular(paths**2, 1 - inherited.diagonal()[:, None], upper=False)
    among_new = inherited + (paths * noise.T) @ paths.T
    return torch.cat([torch.cat([together, with_past.T], 1), torch.cat([with_past, among_new], 1)])


class Threads(NamedTuple):
    """For each message and candidate, the candidate's conversation among the message's other candidates."""

    members: Tensor
    size: Tensor
    summary: Tensor

    @classmethod
    def among(
        cls, together: Tensor, present: Tensor, links: Tensor, starts: Tensor, pairs: Tensor
    ) -> "Threads":
        """`together` is between candidates, and `starts` is each one's chance of being a first message."""
        earlier = present.clone()
        earlier[:, 0] = False
        itself = torch.eye(present.shape[1], device=present.device)
        members = torch.where(earlier[:, :, None] & earlier[:, None], together, itself)
        size = members.sum(2, keepdim=True)
        shares = torch.stack([links, starts, starts * pairs[..., _SAME_SPEAKER]], 2)
        totals = members @ torch.cat([shares, pairs[..., _COUNTED]], 2)
        return cls(members, size, torch.cat([size.log() / 2, totals[..., :3], totals[..., 3:].log1p()], 2))

    def states(self, grid: Tensor) -> Tensor:
        """Each conversation's mean pair vector, with its summary."""
        means = (self.members / self.size) @ grid
        return torch.cat([means, self.summary.to(means.dtype)], 2)
