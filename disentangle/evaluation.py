"""Scores a model on a labelled corpus."""

from collections.abc import Sequence

from disentangle.errors import ModelError
from disentangle.messages import Example
from disentangle.metrics import conversation_scores, macro_f1
from disentangle.model import Disentangler


def evaluate(model: Disentangler, channels: Sequence[Sequence[Example]], *, live: bool) -> dict[str, float]:
    """Channels are pooled, and only messages with a gold label count."""
    if not any(example.gold for channel in channels for example in channel):
        raise ModelError('The corpus has no message with a "gold" label to score against.')
    scored = [
        (number, example.gold, label)
        for number, channel in enumerate(channels)
        for example, label in zip(channel, model.label((e.message for e in channel), live=live), strict=True)
        if example.gold
    ]
    scores = conversation_scores(
        [(number, gold.conversation) for number, gold, _ in scored],
        [(number, label.conversation) for number, _, label in scored],
    )
    if intents := [(gold.intent, label.intent) for _, gold, label in scored if gold.intent]:
        scores["intent_macro_f1"] = macro_f1(*zip(*intents, strict=True))
    return scores
