"""What the papers' models are given of a message."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import safetensors.torch
import torch
from torch import Tensor
from torch.nn import functional

from disentangle.config import EncoderConfig
from disentangle.encoder import load_encoder, load_tokenizer
from disentangle.lexicon import Lexicon, words_of
from disentangle.messages import Message
from disentangle.observer import Observer
from disentangle.pretrained import download
from disentangle.word_index import RARE, STOP_WORD


class Inputs(NamedTuple):
    """A row for each message. A batch has an axis of slices before that."""

    text: Tensor
    """Word pieces padded with zeros, or for MuiDial the text's vector, its topic and its entities."""
    speakers: Tensor
    addressees: Tensor
    times: Tensor

    def part(self, rows: slice) -> "Inputs":
        return Inputs(*(each[rows] for each in self))

    @classmethod
    def stacked(cls, slices: Sequence["Inputs"], device: torch.device) -> "Inputs":
        return cls(*(torch.stack(each).to(device) for each in zip(*slices, strict=True)))


class Describer:
    def __init__(
        self, words: EncoderConfig, encoder: EncoderConfig | None, lexicon: Lexicon, device: torch.device
    ) -> None:
        self.lexicon, self._folder, self._most_pieces = lexicon, download(words), words.tokens
        self._tokenizer = load_tokenizer(self._folder, words.tokens)
        self._encoder = encoder and load_encoder(encoder, device)

    @cached_property
    def word_vectors(self) -> Tensor:
        weights = safetensors.torch.load_file(self._folder / "model.safetensors")
        table = next(
            table for name, table in weights.items() if name.endswith("word_embeddings.weight")
        ).float()
        return table - table.mean(0)

    def __call__(self, messages: Sequence[Message]) -> Inputs:
        """The papers read a join as they do any other message."""
        observer = Observer(self.lexicon)
        seen = [each for message in messages if (each := observer.observe(replace(message, system=False)))]
        texts = [each.text for each in seen]
        if self._encoder:
            vectors = torch.from_numpy(np.hsplit(self._encoder.encode(texts), 2)[1])
            means = (self._mean_word([each.prose for each in seen], least) for least in (STOP_WORD, RARE))
            text = torch.cat([vectors, *means], 1)
        else:
            text = self._pieces(texts, marks=True)
        return Inputs(
            text,
            torch.tensor([each.facts.speaker for each in seen]),
            torch.tensor([each.facts.addressees for each in seen]),
            torch.tensor([int(each.facts.time) for each in seen]),
        )

    def _mean_word(self, texts: list[str], least_rarity: float) -> Tensor:
        chosen = [
            " ".join(w for w in words_of(text) if self.lexicon.rarity(w) >= least_rarity) for text in texts
        ]
        sums = functional.embedding_bag(self._pieces(chosen, marks=False), self.word_vectors, padding_idx=0)
        return functional.normalize(sums).half()

    def _pieces(self, texts: list[str], *, marks: bool) -> Tensor:
        pieces = np.zeros((len(texts), self._most_pieces), np.int64)
        for row, encoding in zip(pieces, self._tokenizer.encode_batch_fast(texts, False, marks), strict=True):
            row[: len(encoding)] = encoding.ids
        return torch.from_numpy(pieces)
