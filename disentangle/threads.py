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


def replies_of(links: Tensor) -> Tensor:
    """Products of tiny chances would become denormal numbers, which are very slow."""
    return torch.threshold(links[:, 1:], _NEGLIGIBLE, 0)


def inherited(parents: Tensor, together: Tensor) -> Tensor:
    """A message is with an earlier one as far as its parent is: S[i, j] = Σ P[i, k]·S[k, j]."""
    return torch.threshold(parents @ together, _NEGLIGIBLE**2, 0)


def extend_together(together: Tensor, candidates: Tensor, links: Tensor) -> Tensor:
    """Add new messages to the matrix of chances that two messages share a conversation.

    With ones on its diagonal, that is the covariance of x = P·x + noise with unit variances. So two
    triangular solves give a whole block at once, and the same result as one message at a time.
    """
    old, new = len(together), len(links)
    parents = links.new_zeros(new, old + new).scatter_add_(1, candidates[:, 1:], replies_of(links))
    identity = torch.eye(new, device=links.device)
    paths = torch.linalg.solve_triangular(identity - parents[:, old:], identity, upper=False)
    paths = torch.threshold(paths, _NEGLIGIBLE**2, 0)
    into_past = paths @ parents[:, :old]
    with_past = inherited(into_past, together)
    through_past = with_past @ into_past.T
    noise = torch.linalg.solve_triangular(paths**2, 1 - through_past.diagonal()[:, None], upper=False)
    whole = together.new_empty(old + new, old + new)
    whole[:old, :old], whole[:old, old:] = together, with_past.T
    whole[old:, :old], whole[old:, old:] = with_past, through_past + (paths * noise.T) @ paths.T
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
        """`together` is the shortlist's with all candidates, whose chances of being first are `starts`."""
        pairs, columns = everyone.pairs, torch.arange(starts.shape[1], device=starts.device)
        earlier, itself = everyone.present & (columns > 0), shortlist[:, :, None] == columns
        all_members = torch.where(
            earlier.gather(1, shortlist)[:, :, None] & earlier[:, None], together, itself
        )
        members = all_members.gather(2, shortlist[:, None].expand(-1, shortlist.shape[1], -1))
        size = all_members.sum(2, keepdim=True)
        shares = [starts, starts * pairs[..., _SAME_SPEAKER], pairs[..., _SIMILARITY]]
        totals = all_members @ torch.stack([*shares, *(pairs[..., each] for each in _COUNTED)], 2)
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
