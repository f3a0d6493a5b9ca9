"""Loads the configured model."""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING

from bot.settings import ModelSettings
from disentangle.judge import Judge

if TYPE_CHECKING:
    from disentangle import Disentangler


def load_model(settings: ModelSettings) -> "Disentangler":
    import torch

    from disentangle import Disentangler

    model = Disentangler.load(_folder(settings), settings.device)
    # The encoder has a thread for each core. The network's small steps only lose by waiting for more.
    torch.set_num_threads(1)
    return model


def load_judge(settings: ModelSettings) -> Judge:
    return Judge.load(_folder(settings))


class LazyModel:
    """Loads it off the event loop, and only once something needs it."""

    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self._model: Disentangler | None = None
        self._loading = asyncio.Lock()

    async def __call__(self) -> "Disentangler":
        async with self._loading:
            self._model = self._model or await asyncio.to_thread(load_model, self._settings)
        return self._model

    def use_cpu(self) -> None:
        self._settings, self._model = self._settings.model_copy(update={"device": "cpu"}), None


def _folder(settings: ModelSettings) -> Path | None:
    return settings.folder and settings.folder.expanduser()
