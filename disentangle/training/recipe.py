"""How a model is trained. The defaults give the shipped one."""

from dataclasses import dataclass, field

from disentangle.config import ModelConfig


@dataclass(frozen=True)
class Recipe:
    model: ModelConfig = field(default_factory=ModelConfig)
    seed: int = 0
    steps: int = 3000
    excerpts_per_step: int = 3
    excerpt: int = 256
    """Messages in an excerpt, on average."""
    learning_rate: float = 3e-3
    weight_decay: float = 0.1
    corpus_power: float = 0.75
    """A corpus is drawn in proportion to this power of its size, so that small ones are heard."""
    slowed: float = 0.35
    interleaved: float = 0.3
    threaded: float = 0.15
    """The last three are the shares of excerpts that each augmentation is applied to."""
    intent_weight: float = 0.75
    mutual_weight: float = 0.5
    teacher_weight: float = 0.3
