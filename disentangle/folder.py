"""The folder that a trained model is kept in: settings as JSON, and weights without pickle."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

import safetensors.torch
import torch
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError
from torch import nn

from disentangle.errors import ModelError
from disentangle.lexicon import Lexicon

_CONFIG = "config.json"
_WEIGHTS = "model.safetensors"

_Config = TypeVar("_Config", bound=BaseModel)
_Module = TypeVar("_Module", bound=nn.Module)


class _Origin(BaseModel):
    recipe: str | None = None


def recipe_in(folder: Path) -> str | None:
    """The paper that the folder's model is from, if any."""
    return read_config(folder, _Origin).recipe


def read_config(folder: Path, shape: type[_Config]) -> _Config:
    try:
        return shape.model_validate_json(_read(folder, _CONFIG))
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"])) or "its content"
        raise ModelError(
            f"{folder / _CONFIG} does not suit this release: {where}: {problem['msg']}."
        ) from error


def read_weights(folder: Path, build: Callable[[], _Module]) -> tuple[_Module, Lexicon]:
    try:
        weights = safetensors.torch.load(_read(folder, _WEIGHTS))
        words, rarities = weights.pop("lexicon.words").tolist(), weights.pop("lexicon.rarities").tolist()
        module = build()
        module.load_state_dict(weights)
    except (SafetensorError, KeyError, RuntimeError) as error:
        raise ModelError(f"{folder / _WEIGHTS} is damaged, or does not match {_CONFIG}.") from error
    return module.eval(), Lexicon(dict(zip(words, rarities, strict=True)))


def files_of(config: BaseModel, module: nn.Module, lexicon: Lexicon) -> dict[str, bytes]:
    weights = {name: tensor.cpu() for name, tensor in module.state_dict().items()}
    weights["lexicon.words"] = torch.tensor(list(lexicon.rarities))
    weights["lexicon.rarities"] = torch.tensor(list(lexicon.rarities.values()))
    return {
        _CONFIG: config.model_dump_json(indent=2).encode() + b"\n",
        _WEIGHTS: safetensors.torch.save(weights),
    }


def write_files(folder: Path, files: dict[str, bytes]) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # A full disk then leaves an earlier model as it was.
        with TemporaryDirectory(dir=folder) as draft:
            for name, content in files.items():
                Path(draft, name).write_bytes(content)
            for name in files:
                Path(draft, name).replace(folder / name)
    except OSError as error:
        raise ModelError(f"Cannot write the model to {folder}: {error.strerror}.") from error


def _read(folder: Path, name: str) -> bytes:
    try:
        return (folder / name).read_bytes()
    except OSError as error:
        raise ModelError(f"{folder} is not a model folder: {error.filename}: {error.strerror}.") from error
