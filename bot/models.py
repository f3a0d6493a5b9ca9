"""Loads the configured models."""

import asyncio
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING

from bot.errors import UnbraidError
from bot.events import ChannelKey, stated_workspace
from bot.settings import ModelSettings
from bot.tuning.provenance import Provenance
from disentangle.judge import Judge

if TYPE_CHECKING:
    from disentangle import Disentangler


@dataclass(frozen=True)
class Models:
    general: "Disentangler"
    tuned: dict[str, "Disentangler"]
    """By the workspace that each one serves, in lower case."""

    def of(self, channel: ChannelKey) -> "Disentangler":
        return self.tuned.get(channel.workspace_name.lower(), self.general)

    def __iter__(self) -> Iterator["Disentangler"]:
        return iter([self.general, *self.tuned.values()])


def load_model(settings: ModelSettings) -> "Disentangler":
    from disentangle import Disentangler
    from disentangle.runtimes import suit_process

    model = Disentangler.load(settings.folder, settings.device)
    suit_process()
    return model


def load_models(settings: ModelSettings, channels: Iterable[ChannelKey] = ()) -> Models:
    """`channels` are a file's, on which a tuned model may be tried in place of the general one."""
    owners: dict[Provenance, str] = {}
    for workspace, folder in settings.workspaces.items():
        check_owner(folder, workspace, owners)
    for stated in set(map(stated_workspace, channels)):
        if stated and settings.folder and not settings.tuned_for(stated):
            check_owner(settings.folder, stated, owners)
    tuned = {
        workspace.lower(): load_model(settings.model_copy(update={"folder": folder}))
        for workspace, folder in settings.workspaces.items()
    }
    return Models(load_model(settings), tuned)


def check_owner(folder: Path, workspace: str, owners: dict[Provenance, str]) -> None:
    """A tuned model serves one workspace. If it names none, `owners` gets the first that it is used for."""
    if provenance := Provenance.read(folder):
        owner = provenance.workspace or owners.setdefault(provenance, workspace)
        if owner.lower() != workspace.lower():
            raise UnbraidError(f"The model in {folder} is tuned for {owner}, so it cannot serve {workspace}.")


def check_general(settings: ModelSettings) -> None:
    """For the store, where any workspace may turn up."""
    if settings.folder and (provenance := Provenance.read(settings.folder)):
        raise UnbraidError(
            f"The model in {settings.folder} is tuned on one workspace's messages, so it cannot serve all. "
            f"Set it for that one:\n{provenance.setting(settings.folder)}"
        )


def prepare_folder(folder: Path) -> None:
    """Before training, so that its work is not lost to a folder that cannot be written."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    except OSError as error:
        raise UnbraidError(f"Cannot write to {folder}: {error.strerror}.") from error


def load_judge(settings: ModelSettings) -> Judge:
    return Judge.load(settings.folder)


class LazyModels:
    """Loads the store's models off the event loop, and only once something needs them."""

    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self._models: Models | None = None
        self._loading = asyncio.Lock()

    async def __call__(self) -> Models:
        async with self._loading:
            self._models = self._models or await asyncio.to_thread(load_models, self._settings)
        return self._models

    def use_cpu(self) -> None:
        self._settings, self._models = self._settings.model_copy(update={"device": "cpu"}), None
