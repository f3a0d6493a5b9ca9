"""The settings that a model is trained with, saved beside its weights."""

from enum import StrEnum
from typing import Literal

from pydantic import BaseModel, ConfigDict


class Part(StrEnum):
    """What training can leave out, to measure its worth."""

    INTENT = "intent"
    SPEAKER = "speaker"
    TIME = "time"
    TOPIC = "topic"
    ENTITY = "entity"
    MENTION = "mention"
    U2T = "u2t"
    STATES = "states"
    MUTUAL = "mutual"
    TEACHER = "teacher"
    SAMPLING = "sampling"


class EncoderConfig(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str = "sentence-transformers/all-MiniLM-L6-v2"
    revision: str = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
    layers: int = 2
    tokens: int = 48


class ModelConfig(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    format: Literal[1] = 1
    encoder: EncoderConfig = EncoderConfig()
    text_width: int = 384
    width: int = 64
    live_layers: int = 2
    without: tuple[Part, ...] = ()
