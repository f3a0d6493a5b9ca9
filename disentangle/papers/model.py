"""A paper's trained model."""

from collections.abc import Sequence
from pathlib import Path

import torch

from disentangle.errors import ModelError
from disentangle.folder import files_of, read_config, read_weights, write_files
from disentangle.lexicon import Lexicon
from disentangle.messages import Message
from disentangle.papers.config import PaperConfig
from disentangle.papers.inputs import Describer, Inputs
from disentangle.papers.muidial import MuiDial, vote
from disentangle.papers.transition import Transition
from disentangle.runtimes import choose_device


class PaperModel:
    def __init__(
        self, config: PaperConfig, network: MuiDial | Transition, lexicon: Lexicon, device: torch.device
    ) -> None:
        self.config, self.network, self._device = config, network.to(device), device
        self._describe = Describer(config.words, config.encoder, lexicon, device)

    @classmethod
    def load(cls, folder: Path, device: str = "auto") -> "PaperModel":
        config = read_config(folder, PaperConfig)
        network, lexicon = read_weights(folder, lambda: untrained(config))
        return cls(config, network, lexicon, choose_device(device))

    def save(self, folder: Path) -> None:
        write_files(folder, files_of(self.config, self.network, self._describe.lexicon))

    @torch.no_grad()
    def conversations(self, messages: Sequence[Message], *, live: bool = False) -> list[int]:
        """For one slice."""
        inputs = Inputs.stacked([self._describe(messages)], self._device)
        if isinstance(self.network, Transition):
            return self.network.sessions_of(inputs.text[0])
        if live:
            raise ModelError("MuiDial reads later messages, so it has no live labels.")
        return vote(torch.cat(self.network(inputs).heads), self.network.cut_offs)


def untrained(config: PaperConfig) -> MuiDial | Transition:
    return MuiDial(config) if config.recipe == "muidial" else Transition(config)
