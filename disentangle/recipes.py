"""The ways to train a model. The papers' code is loaded only if one of theirs is asked for."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from disentangle.errors import ModelError
from disentangle.parts import Part

if TYPE_CHECKING:
    from disentangle.config import EncoderConfig
    from disentangle.evaluation import SliceReader
    from disentangle.training.corpus import Corpus

OURS = "unbraid"
PARTS: dict[str, tuple[str, ...]] = {
    OURS: tuple(part.value for part in Part),
    "muidial": ("intent", "u2u", "u2t"),
    "transition": ("teacher", "sampling"),
}
"""What each recipe can leave out."""


def check_parts(recipe: str, without: Sequence[str]) -> None:
    for part in without:
        if part not in PARTS[recipe]:
            raise ModelError(f"The {recipe} recipe has no part {part}. It has {', '.join(PARTS[recipe])}.")
    if {"u2u", "u2t"} <= set(without):
        raise ModelError("MuiDial needs one of u2u and u2t.")


def train_into(
    folder: Path,
    recipe: str,
    corpora: Sequence["Corpus"],
    *,
    without: tuple[str, ...],
    encoder: "EncoderConfig | None",
    steps: int | None,
    seed: int,
    device: str,
) -> None:
    if recipe != OURS:
        from disentangle.papers.training import train_paper

        train_paper(
            recipe, corpora, without=without, encoder=encoder, steps=steps, seed=seed, device=device
        ).save(folder)
        return
    from disentangle.config import EncoderConfig, ModelConfig
    from disentangle.training.loop import train
    from disentangle.training.recipe import Recipe

    config = ModelConfig(encoder=encoder or EncoderConfig(), without=tuple(map(Part, without)))
    train(corpora, Recipe(config, seed, steps or Recipe.steps), device).save(folder)


def load_paper(folder: Path | None, device: str) -> "SliceReader | None":
    """None unless the folder holds a paper's model."""
    from disentangle.folder import recipe_in

    if folder is None or recipe_in(folder) is None:
        return None
    from disentangle.papers.model import PaperModel

    return PaperModel.load(folder, device)
