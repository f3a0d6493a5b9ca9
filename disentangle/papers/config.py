"""The settings of a paper's model, saved beside its weights."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from disentangle.config import EncoderConfig
from disentangle.slices import MOST_CONVERSATIONS

BERT = EncoderConfig(
    name="google-bert/bert-base-uncased",
    revision="86b5e0934494bd15c9632b12f734a8a67f723594",
    layers=12,
    style_layer=12,
    tokens=64,
)


class PaperConfig(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    format: Literal[1] = 1
    recipe: Literal["muidial", "transition"]
    without: tuple[str, ...] = ()
    words: EncoderConfig = EncoderConfig()
    """Its table of word pieces stands in for GloVe."""
    encoder: EncoderConfig | None = None
    """MuiDial's text encoder."""
    vocabulary: int
    text_width: int
    """Of a message's text features, or of a word vector."""
    hidden: int
    most_conversations: int = MOST_CONVERSATIONS
