"""What a stream keeps of the messages within reach: in 16 bits, and never on the GPU."""

from collections.abc import Sequence

import numpy as np
import torch

from disentangle.features import CANDIDATES, Features
from disentangle.forking import Forkable
from disentangle.memory import Memory
from disentangle.network import Network
from disentangle.observer import Observation
from disentangle.reach import REACH
from disentangle.runtimes import sent
from disentangle.step import Answer, Question
from disentangle.window import Columns, Window

_UNIT = 2**15 - 1
"""Topics are kept as integers, which NumPy widens ten times faster than half-precision numbers."""


class Past(Forkable):
    """Each message has a slot in the large arrays, so a single new one moves none of them."""

    def __init__(self, network: Network) -> None:
        config = network.config
        self._topics_of, self._live_layers = network.topics, config.live_layers
        self._columns: Columns = {}
        self._slots = np.empty(0, np.int64)
        """In the order of the messages."""
        self.ids = np.empty(0, object)
        self._topics = np.empty((0, config.text_width), np.int16)
        # The screen has states alone; the settling layer comes last.
        self._states = np.empty((config.live_layers + 2, 0, config.width), np.float16)
        self._starts = np.empty((config.live_layers + 1, 0), np.float32)
        self._together = np.empty((config.live_layers + 1, 0, 0), np.float16)

    def window(self, observations: Sequence[Observation], vectors: np.ndarray) -> Window:
        topics = np.rint(self._topics_of(vectors) * _UNIT).astype(np.int16)
        similarity = np.hstack([_cosines(topics, self._topics)[:, self._slots], _cosines(topics, topics)])
        ids = np.concatenate([self.ids, np.array([seen.message.id for seen in observations], object)])
        return Window.of(self._columns, observations, ids, topics, similarity)

    def memories(self, device: torch.device) -> list[Memory]:
        """For reading a block."""
        states, starts, together = (
            sent(each, device).float() for each in (self._states, self._starts, self._together)
        )
        layers = zip(states, [starts[0, :0], *starts], [together[0, :0], *together], strict=True)
        memories = [Memory(*layer) for layer in layers]
        if np.array_equal(self._slots, np.arange(len(self._topics))):
            return memories
        return [memory.select(sent(self._slots, device)) for memory in memories]

    def take_block(self, window: Window, count: int, memories: Sequence[Memory]) -> None:
        """Move on by the window's first `count` new messages."""
        self._columns, kept = window.past_after(count)
        self.ids = window.ids[kept]
        self._topics = np.concatenate([self._topics[self._slots], window.topics])[kept]
        self._slots = np.arange(len(kept))
        indexes = sent(kept, memories[0].states.device)
        states, starts, together = zip(*(memory.select(indexes) for memory in memories), strict=True)
        packed = torch.stack(states).half(), torch.stack(starts[1:]), torch.stack(together[1:]).half()
        self._states, self._starts, self._together = (each.cpu().numpy() for each in packed)

    def question(self, features: Features) -> Question[np.ndarray]:
        """For reading a single message."""
        if self._together.shape != (self._live_layers, REACH, REACH):
            self._spread_out()
        slots = _filled(np.append(self._slots, 0)[features.candidates[0]])
        return Question(
            vectors=features.vectors[0],
            traits=features.traits[0],
            cues=features.cues[0],
            present=_filled(features.present[0]),
            allowed=_filled(features.allowed[0]),
            pairs=_filled(features.pairs[0]),
            slots=slots,
            states=self._states.take(slots, 1),
            starts=self._starts.take(slots, 1),
            together=self._together.take(slots, 1),
        )

    def take_answer(self, window: Window, answer: Answer[np.ndarray]) -> None:
        self._columns, kept = window.past_after(1)
        staying = self._slots[kept[:-1]]
        slot = np.bincount(staying, minlength=REACH).argmin()
        self._slots, self.ids = np.append(staying, slot), window.ids[kept]
        self._topics[slot] = window.topics[0]
        self._states[:, slot], self._starts[:, slot] = answer.states, answer.starts
        self._together[:, slot] = self._together[:, :, slot] = answer.together
        self._together[:, slot, slot] = 1

    def _spread_out(self) -> None:
        """Make every slot, and drop the settling layer, which a live stream has no more use for."""
        none, spare, layers = (0, 0), (0, REACH - len(self._topics)), self._live_layers
        self._topics = np.pad(self._topics, [spare, none])
        self._states = np.pad(self._states[: layers + 1], [none, spare, none])
        self._starts = np.pad(self._starts[:layers], [none, spare])
        self._together = np.pad(self._together[:layers], [none, spare, spare])


def _cosines(new: np.ndarray, old: np.ndarray) -> np.ndarray:
    rows, columns = new * np.float32(_UNIT**-2), old.astype(np.float32)
    # Not NumPy's matrix product: its threads would spin against the encoder's.
    if len(rows) == 1:
        return np.vecdot(columns, rows)[None]  # type: ignore[no-any-return]
    return (torch.from_numpy(rows) @ torch.from_numpy(columns).T).numpy()


def _filled(columns: np.ndarray) -> np.ndarray:
    """A young channel has too few candidates."""
    if len(columns) == CANDIDATES:
        return columns
    return np.concatenate([columns, np.zeros((CANDIDATES - len(columns), *columns.shape[1:]), columns.dtype)])
