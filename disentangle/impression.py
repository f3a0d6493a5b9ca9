"""What the network makes of a message before comparing it with any other."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from disentangle.config import ModelConfig
from disentangle.cues import CUES
from disentangle.layers import kept, mlp
from disentangle.messages import INTENTS
from disentangle.observer import TRAITS_OF, Traits
from disentangle.parts import Part

_TEXT_DROPOUT = 0.5
_CUE_DROPOUT = 0.3
# Narrow views of the text leave less room to memorise the small corpora.
_STYLE_WIDTH = 32
_TOPIC_WIDTH = 16


class Impression(nn.Module):
    centres: Tensor
    kept_traits: Tensor

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        width, traits = config.width, len(Traits._fields)
        self._scale = config.text_width**0.5 / 2
        self._reads_topic = Part.TOPIC not in config.without
        self.register_buffer("centres", torch.zeros(2, config.text_width))
        self.register_buffer("kept_traits", kept(Traits._fields, TRAITS_OF, config), persistent=False)
        self.dropout = nn.Dropout(_TEXT_DROPOUT)
        self.style = nn.Linear(config.text_width, _STYLE_WIDTH, bias=False)
        self.topic = nn.Linear(config.text_width, _TOPIC_WIDTH, bias=False)
        self.cues = nn.Parameter(torch.zeros(CUES, _STYLE_WIDTH))
        self.message = mlp(_STYLE_WIDTH + _TOPIC_WIDTH + traits, 2 * width, width)
        self.intent = mlp(config.text_width + traits, width, len(INTENTS))
        self.read_intent = None if Part.INTENT in config.without else nn.Linear(len(INTENTS), width)

    def centre_on(self, vectors: Tensor) -> None:
        """Learn what all of the encoder's vectors have in common."""
        self.centres.copy_(vectors.mean(0, dtype=torch.float32).view(2, -1))

    def centred(self, vectors: Tensor) -> Tensor:
        """Each message's style and its topic."""
        return functional.normalize(vectors.unflatten(1, (2, -1)) - self.centres, dim=2)

    def forward(self, vectors: Tensor, traits: Tensor, cues: Tensor) -> tuple[Tensor, Tensor]:
        """Each message's state, and the log-probabilities of its intents."""
        style, topic = self.dropout(self.centred(vectors) * self._scale).unbind(1)
        traits = 2 * traits * self.kept_traits
        intents = self.intent(torch.cat([style, traits], 1)).float().log_softmax(1)
        cued = functional.dropout1d(functional.embedding(cues, self.cues), _CUE_DROPOUT, self.training).sum(1)
        own = self.message(
            torch.cat([self.style(style) + cued, self.topic(topic) * self._reads_topic, traits], 1)
        )
        return own + self.read_intent(intents.exp()) if self.read_intent else own, intents
