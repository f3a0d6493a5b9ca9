"""A trained model, and the folder that it is kept in."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch

from disentangle.config import ModelConfig
from disentangle.encoder import Encoder, load_encoder
from disentangle.errors import ModelError
from disentangle.folder import files_of, read_config, read_weights, recipe_in, write_files
from disentangle.judge import JUDGE_FILE, SHIPPED, Judge
from disentangle.lexicon import Lexicon
from disentangle.messages import Label, Message, Record
from disentangle.network import Network
from disentangle.runtimes import Runtime, choose_device
from disentangle.step import compile_step
from disentangle.stream import Stream, read_together

_SAME_TOPIC = 0.35
_MOST_ALIKE = 12
_COMPARED_AT_ONCE = 256


class Disentangler:
    """Sorts the messages of a channel into conversations.

    >>> channel = Disentangler.load().stream()
    >>> channel.add(Message("1", "ada", "How do I pin a version?", datetime.now(UTC))).intent
    """

    def __init__(self, network: Network, encoder: Encoder, lexicon: Lexicon, judge: Judge) -> None:
        self.network = network.eval()
        self.encoder = encoder
        self.lexicon = lexicon
        self.judge = judge

    @classmethod
    def load(cls, folder: Path | str | None = None, device: str = "auto") -> "Disentangler":
        """The model in `folder`, or the shipped one. The first use downloads its text encoder."""
        folder = Path(folder or SHIPPED)
        if recipe := recipe_in(folder):
            raise ModelError(f"The model in {folder} is from the {recipe} recipe, and reads only slices.")
        config = read_config(folder, ModelConfig)
        network, lexicon = read_weights(folder, lambda: Network(config))
        place = choose_device(device)
        return cls(network.to(place), load_encoder(config.encoder, place), lexicon, Judge.load(folder))

    def save(self, folder: Path, beside: Mapping[str, bytes] = {}) -> None:
        """`beside` has any files of the caller's own."""
        write_files(folder, {**beside, **self._files()})

    @cached_property
    def version(self) -> str:
        """Changes with any weight or setting."""
        return hashlib.sha256(b"".join(self._files().values())).hexdigest()[:16]

    @property
    def device(self) -> torch.device:
        return self.network.device

    @cached_property
    def step(self) -> Runtime:
        """The network as it reads single messages."""
        return compile_step(self.network)

    def stream(self) -> Stream:
        """A new channel, to be fed one message at a time."""
        return Stream(self)

    def add_each(self, arrivals: Sequence[tuple[Stream, Message]]) -> list[Label]:
        """As `add` on each stream in turn, but those of different streams are read as a batch."""
        new: dict[tuple[Stream, str], tuple[Stream, Record]] = {}
        for stream, message in arrivals:
            if message.id not in stream.labels:
                new.setdefault((stream, message.id), (stream, Record(message)))
        read_together(self, list(new.values()))
        return [stream.labels[message.id] for stream, message in arrivals]

    def label(self, messages: Iterable[Message], *, live: bool = False) -> Iterator[Label]:
        """Labels for a whole channel, given in time order. Unless `live`, they also use later messages."""
        records = [Record(message) for message in messages]
        return (label for label, _ in self.stream().read(records, settle=not live))

    def conversations(self, messages: Sequence[Message], *, live: bool = False) -> list[str]:
        """Only the key of each message's conversation."""
        return [label.conversation for label in self.label(messages, live=live)]

    def alike(self, text: str, vectors: np.ndarray) -> list[int]:
        """Which of the encoder's `vectors` are about the same as `text`, the closest first."""
        if not len(vectors):
            return []
        topic = torch.from_numpy(self.network.topics(self.encoder.encode([text]))[0])
        # In parts, since the allocator would keep the memory that a whole search takes.
        parts = np.split(vectors, range(_COMPARED_AT_ONCE, len(vectors), _COMPARED_AT_ONCE))
        cosines = torch.cat([torch.from_numpy(self.network.topics(part)) @ topic for part in parts])
        closeness, indexes = cosines.topk(min(_MOST_ALIKE, len(vectors)))
        return indexes[closeness >= _SAME_TOPIC].tolist()

    def _files(self) -> dict[str, bytes]:
        judge = {JUDGE_FILE: safetensors.numpy.save(self.judge.weights)}
        return files_of(self.network.config, self.network, self.lexicon) | judge
