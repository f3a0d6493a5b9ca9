"""The settings that a model is trained with, saved beside its weights."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from disentangle.parts import Part


class EncoderConfig(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str = "sentence-transformers/all-MiniLM-L6-v2"
    revision: str = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
    layers: int = 6
    """The last gives a message's topic."""
    style_layer: int = 2
    """An early one still tells a question from an answer."""
    tokens: int = 48


class Calibration(BaseModel):
    """From the log-odds of one decision to those of ending up in the right conversation.

    The latter are lower, since a message also inherits the mistakes made before it.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    slope: float = 0.3
    offset: float = 0.35


class ModelConfig(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    format: Literal[1] = 1
    encoder: EncoderConfig = EncoderConfig()
    text_width: int = 384
    width: int = 96
    live_layers: int = 2
    shortlist: int = 10
    calibration: Calibration = Calibration()
    without: tuple[Part, ...] = ()
