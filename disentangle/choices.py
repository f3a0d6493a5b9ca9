"""The parents that each message of a block can choose from."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

_IMPOSSIBLE = -1e4
_FAR = 100


class Choices(NamedTuple):
    """Each has a row for each message and a column for each candidate, as in `Features`."""

    candidates: Tensor
    present: Tensor
    allowed: Tensor
    pairs: Tensor

    def log_chances(self, scores: Tensor) -> Tensor:
        return scores[..., 0].float().masked_fill(~self.allowed, _IMPOSSIBLE).log_softmax(1)

    def best(self, scores: Tensor, count: int) -> Tensor:
        """Columns: starting a conversation, then the likeliest parents, those that are allowed first."""
        ranks = scores[..., 0].float() + _FAR * (self.present.float() + self.allowed)
        return functional.pad(ranks[:, 1:].topk(min(count, ranks.shape[1]) - 1).indices + 1, (1, 0))

    def narrowed(self, shortlist: Tensor) -> "Choices":
        return Choices(*(pick(each, shortlist) for each in self))


def pick(grid: Tensor, columns: Tensor) -> Tensor:
    """The given columns of each row."""
    cells = columns + grid.shape[1] * torch.arange(grid.shape[0], device=grid.device)[:, None]
    return grid.flatten(0, 1).index_select(0, cells.flatten()).view(*columns.shape, *grid.shape[2:])
