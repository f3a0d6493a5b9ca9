"""Finds a conversation's request, its best answer and its status. Needs no PyTorch."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from disentangle.errors import ModelError
from disentangle.messages import STATUSES, Intent, Status
from disentangle.turns import ALONE_WIDTH, TOWARDS_WIDTH, Labelled, Turns

SHIPPED = Path(__file__).parent / "weights"
JUDGE_FILE = "judge.safetensors"

_WIDTH = 64
SHAPES = {
    "alone": (ALONE_WIDTH + 1, _WIDTH),
    "question": (_WIDTH + 1, 1),
    "towards": (TOWARDS_WIDTH + 1, _WIDTH),
    "answer": (TOWARDS_WIDTH + 1, 1),
    "status": (_WIDTH + 1, len(STATUSES)),
}
"""Each layer's last row is its bias."""

_SURE_ENOUGH_TO_FLAG = 0.5
_REQUESTS = (Intent.ORIGINAL_QUESTION, Intent.FOLLOW_UP_QUESTION)
_ME_TOO = re.compile(r"\W*(?:\+1|same (?:here|problem|issue)|me too|no idea).{0,60}$", re.IGNORECASE)

Array = Any
"""NumPy's when judging, and PyTorch's in training."""


class Outcome(NamedTuple):
    status: Status
    question: int
    """The index of the message that best states the request, or else the topic."""
    answer: int | None
    confidence: float
    """From 0 to 1, in the status."""


def layer(weights: Array, inputs: Array) -> Array:
    return inputs @ weights[:-1] + weights[-1]


def hidden(weights: Array, inputs: Array) -> Array:
    return layer(weights, inputs).clip(min=0)


class Judge:
    def __init__(self, weights: Mapping[str, np.ndarray]) -> None:
        self.weights = dict(weights)

    @classmethod
    def load(cls, folder: Path | str | None = None) -> "Judge":
        """The one in a model folder, or the shipped one."""
        path = Path(folder or SHIPPED) / JUDGE_FILE
        try:
            weights = safetensors.numpy.load(path.read_bytes())
        except OSError as error:
            raise ModelError(
                f"{path.parent} is not a model folder: {JUDGE_FILE}: {error.strerror}."
            ) from error
        except SafetensorError as error:
            raise ModelError(f"{path} is damaged.") from error
        if {name: array.shape for name, array in weights.items()} != SHAPES:
            raise ModelError(f"{path} does not suit this release.")
        return cls(weights)

    def __call__(self, conversation: Sequence[Labelled]) -> Outcome:
        """`conversation` is at least one message, each with its label, in time order."""
        turns, weights = Turns.of(conversation), self.weights
        question = 0
        if len(conversation) > 1:
            question = int(layer(weights["question"], hidden(weights["alone"], turns.alone())).argmax())
        parts = turns.towards(question)
        scores = layer(weights["status"], hidden(weights["towards"], parts).max(0))
        odds = np.exp(scores - scores.max())
        chances = dict(zip(STATUSES, (odds / odds.sum()).tolist(), strict=True))

        asker = conversation[question][0].user
        later = [
            index for index in range(question + 1, len(conversation)) if _may_answer(conversation[index])
        ]
        offers = [index for index in later if conversation[index][0].user != asker]
        if not offers:
            chances[Status.OPEN] += chances.pop(Status.ANSWERED)
            # Nobody helped, so only the asker's own report can settle it.
            later = [index for index in later if turns.reports_success(index)]
        if not later:
            chances[Status.OPEN] += chances.pop(Status.SOLVED)
        if len(conversation) == 1 and conversation[0][1].intent not in _REQUESTS:
            # A lone question back, or remark, is a stray part of another conversation.
            chances = {Status.OPEN: 0, Status.NONE: chances[Status.OPEN] + chances[Status.NONE]}
        status = _decided(chances)
        candidates = {Status.ANSWERED: offers, Status.SOLVED: later}.get(status, [])
        merits = layer(weights["answer"], parts)[:, 0].tolist()
        return Outcome(
            status, question, max(candidates, key=merits.__getitem__, default=None), chances[status]
        )


def _may_answer(labelled: Labelled) -> bool:
    message, label = labelled
    asks = label.intent in _REQUESTS and "?" in message.text
    return not asks and not _ME_TOO.match(message.text)


def _decided(chances: dict[Status, float]) -> Status:
    """Calling an answered question neglected is the worse mistake, so it takes even odds."""
    if chances[Status.OPEN] >= _SURE_ENOUGH_TO_FLAG:
        return Status.OPEN
    return max((status for status in chances if status is not Status.OPEN), key=chances.__getitem__)
