"""What training minimises."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from disentangle.features import Features
from disentangle.layers import Decision
from disentangle.messages import INTENTS, Gold
from disentangle.network import Output
from disentangle.parts import Part
from disentangle.runtimes import sent
from disentangle.training.corpus import Item
from disentangle.training.recipe import Recipe

_UNKNOWN = -100
_EARLY_LAYERS = 0.3
_EPSILON = 1e-4
_IMPOSSIBLE = -1e4


class Targets(NamedTuple):
    """A row with no true candidate teaches nothing: its conversation is unlabelled or out of reach."""

    parents: Tensor
    conversation: Tensor
    intents: Tensor
    known: Tensor | None
    """Where only some messages are labelled, which: nothing is learned from or about the rest."""

    @classmethod
    def of(
        cls, items: Sequence[Item], features: Features, device: torch.device, *, partial: bool = False
    ) -> "Targets":
        rows = {item.message.id: row for row, item in enumerate(items)}
        numbers: dict[str, int] = {}
        homes = np.array(
            [numbers.setdefault(i.gold.conversation, len(numbers)) if i.gold else -1 for i in items]
        )
        replies = np.zeros((len(items), len(items)), bool)
        for row, item in enumerate(items):
            if item.gold:
                replies[row, [rows[parent] for parent in item.gold.replies_to if parent in rows]] = True
        conversation = (homes == homes[:, None]) & (homes[:, None] >= 0) | replies
        np.fill_diagonal(conversation, [item.opens_conversation for item in items])
        allowed = np.zeros_like(replies)
        allowed[np.nonzero(features.allowed)[0], features.candidates[features.allowed]] = True
        arrays = replies & allowed, conversation & allowed, intent_indexes(item.gold for item in items)
        parents, conversations, intents = (sent(np.asarray(array), device) for array in arrays)
        return cls(parents, conversations, intents, sent(homes >= 0, device) if partial else None)


def intent_indexes(golds: Iterable[Gold | None]) -> list[int]:
    return [INTENTS.index(gold.intent) if gold and gold.intent else _UNKNOWN for gold in golds]


def total_loss(output: Output, targets: Targets, recipe: Recipe) -> Tensor:
    """Summed over the excerpt's messages."""
    live, settled = output.decisions[recipe.model.live_layers], output.decisions[-1]
    loss = torch.tensor(0)
    for decision, weight in zip(output.decisions, _weights(output, recipe), strict=True):
        loss = loss + weight * _decision_loss(decision, targets, recipe)
    if Part.TEACHER not in recipe.model.without:
        loss = loss + recipe.teacher_weight * _divergence(settled.joint().detach(), live.joint()).sum()
    return loss


def drift(output: Output, earlier: Sequence[Decision], targets: Targets, recipe: Recipe) -> Tensor:
    """How far it has moved from an earlier network: in every intent, and in placing unlabelled messages."""
    unlabelled, loss = ~targets.conversation.any(1), torch.tensor(0)
    for decision, old, weight in zip(output.decisions, earlier, _weights(output, recipe), strict=True):
        # The two may have shortlisted different candidates.
        same = decision.candidates[:, :, None] == old.candidates[:, None]
        chances = (same * decision.joint()[:, :, None]).sum(1)
        placing = (_divergence(old.joint(), chances) * unlabelled[:, None]).sum()
        loss = loss + weight * (placing + _divergence(old.intents.exp(), decision.intents.exp()).sum())
    return loss


def _weights(output: Output, recipe: Recipe) -> list[float]:
    """The live and the settled decision count most."""
    return [
        1 if depth >= recipe.model.live_layers else _EARLY_LAYERS for depth in range(len(output.decisions))
    ]


def _decision_loss(decision: Decision, targets: Targets, recipe: Recipe) -> Tensor:
    heads = [head for head in (decision.links, decision.conversations) if head is not None]
    true = targets.conversation.gather(1, decision.candidates)
    judged = heads
    if targets.known is not None:
        unknown = ~targets.known[decision.candidates] & true.any(1, keepdim=True)
        judged = [head.masked_fill(unknown, _IMPOSSIBLE).log_softmax(1) for head in heads]
    loss = sum((_missed(head, true) for head in judged), torch.tensor(0)) / len(heads)
    loss = loss + _missed(decision.links, targets.parents.gather(1, decision.candidates))
    loss = loss + recipe.intent_weight * _intent_loss(decision.intents, targets)
    if decision.threads and len(heads) == 2 and Part.MUTUAL not in recipe.model.without:
        # Each head's chance that the message ends up with each candidate: a form that both can be put in.
        u2u, u2t = ((decision.threads.members @ head.exp()[..., None])[..., 0] for head in heads)
        disagreement = (u2u - u2t) * (u2u.logit(_EPSILON) - u2t.logit(_EPSILON)) / 2
        loss = loss + recipe.mutual_weight * (disagreement / decision.threads.size[..., 0]).sum()
    return loss


def _missed(log_chances: Tensor, true: Tensor) -> Tensor:
    return -(log_chances.masked_fill(~true, _IMPOSSIBLE).logsumexp(1) * true.any(1)).sum()


def _intent_loss(log_chances: Tensor, targets: Targets) -> Tensor:
    return functional.nll_loss(log_chances, targets.intents, ignore_index=_UNKNOWN, reduction="sum")


def _divergence(teacher: Tensor, student: Tensor) -> Tensor:
    return teacher * ((teacher + _EPSILON).log() - (student + _EPSILON).log())
