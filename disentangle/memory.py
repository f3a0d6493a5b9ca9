"""What a layer knows of earlier messages. It never depends on later ones."""

from typing import NamedTuple

import torch
from torch import Tensor

from disentangle.choices import pick
from disentangle.threads import extend_together, inherited, replies_of


class Memory(NamedTuple):
    """Of one channel's messages within reach, for reading a block of new ones."""

    states: Tensor
    starts: Tensor
    """Each message's chance of being a first one."""
    together: Tensor

    def with_states(self, new: Tensor) -> "Memory":
        return self._replace(states=torch.cat([self.states.to(new.dtype), new]))

    def with_links(
        self, candidates: Tensor, shortlist: Tensor, links: Tensor
    ) -> tuple["Memory", Tensor, Tensor]:
        """Also gives `together` for each row's shortlist against its candidates, and their `starts`."""
        chosen = candidates.gather(1, shortlist)
        together = extend_together(self.together, chosen, links)
        starts = torch.cat([self.starts, links[:, 0]])
        cells = chosen[:, :, None] * len(together) + candidates[:, None]
        among = together.flatten().index_select(0, cells.flatten()).view(cells.shape)
        return Memory(self.states, starts, together), among, starts[candidates]

    def select(self, kept: Tensor) -> "Memory":
        if not len(self.starts):
            return self._replace(states=self.states[kept])
        together = self.together.index_select(0, kept).gather(1, kept.expand(len(kept), -1))
        return Memory(self.states[kept], self.starts[kept], together)


class Recalled(NamedTuple):
    """Of the candidates alone, for reading one new message each of many channels.

    Each has a row for each message and a column for each candidate. The first column is the message's own.
    """

    states: Tensor
    starts: Tensor
    together: Tensor
    """Against every slot of the channel's past. After `with_links`, only the first column is left."""
    slots: Tensor

    def with_states(self, new: Tensor) -> "Recalled":
        return self._replace(states=torch.cat([new[:, None], self.states[:, 1:].to(new.dtype)], 1))

    def with_links(
        self, candidates: Tensor, shortlist: Tensor, links: Tensor
    ) -> tuple["Recalled", Tensor, Tensor]:
        chosen = pick(self.together, shortlist).float()
        starts = torch.cat([links[:, :1], self.starts[:, 1:]], 1)
        among = chosen.gather(2, self.slots[:, None].expand(-1, shortlist.shape[1], -1))
        own = inherited(replies_of(links)[:, None], chosen[:, 1:])
        return self._replace(starts=starts, together=own), among, starts
