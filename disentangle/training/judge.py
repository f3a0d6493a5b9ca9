"""Trains the judge on the conversations that a model finds, so that it learns to meet its mistakes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from random import Random
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from disentangle.judge import SHAPES, Judge, hidden, layer
from disentangle.messages import INTENTS, STATUSES, Gold, Label, Message, Record, Status
from disentangle.model import Disentangler
from disentangle.training.corpus import Item
from disentangle.turns import Labelled, Turns

_COPIES = 3
_WRONG_INTENTS = 0.05
_STEPS = 600
_BATCH = 96
_DROPOUT = 0.3
_ANSWER_PENALTY = 0.004
_LONGEST = 60
_UNKNOWN = -100


class Case(NamedTuple):
    conversation: list[Labelled]
    status: Status
    question: int | None
    """None for a stray part of a conversation whose request is elsewhere."""
    answer: int | None


def cases_in(model: Disentangler, items: Sequence[Item]) -> list[Case]:
    if not any(item.gold and item.gold.status for item in items):
        return []
    readings = model.stream().read([Record(item.message, item.vector) for item in items], settle=True)
    return list(
        _cases([(i.message, reading.label, i.gold) for i, reading in zip(items, readings, strict=True)])
    )


def _cases(channel: Sequence[tuple[Message, Label, Gold | None]]) -> Iterator[Case]:
    """Each conversation with a known status, both as the model found it and as it truly is."""
    judged = {gold.conversation for _, _, gold in channel if gold and gold.status}
    groups = defaultdict(list)
    for message, label, gold in channel:
        if gold and not message.system:
            groups["found", label.conversation].append((message, label, gold))
            groups["true", gold.conversation].append((message, label, gold))
    for group in groups.values():
        conversation = [(message, label) for message, label, _ in group]
        indexes = {message.id: index for index, (message, _) in enumerate(conversation)}
        stated = [(index, gold) for index, (_, _, gold) in enumerate(group) if gold.status]
        if stated:
            question, gold = next((each for each in stated if each[1].status is not Status.NONE), stated[0])
            yield Case(conversation, gold.status or Status.NONE, question, indexes.get(gold.answer or ""))
        elif group[0][2].conversation in judged:
            yield Case(conversation, Status.NONE, None, None)


def fit_judge(cases: Sequence[Case], seed: int) -> Judge:
    random, generator = Random(seed), torch.manual_seed(seed)
    lessons = [_lesson(case, random) for case in cases for _ in range(_COPIES)]
    weights = {name: (torch.randn(shape) * 0.05).requires_grad_() for name, shape in SHAPES.items()}
    optimiser = torch.optim.AdamW(weights.values(), weight_decay=0.5)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, _STEPS + 1)
    for _ in range(_STEPS):
        batch = [lessons[index] for index in torch.randint(len(lessons), [_BATCH], generator=generator)]
        optimiser.zero_grad()
        _loss(weights, batch).backward()
        optimiser.step()
        schedule.step()
    return Judge({name: tensor.detach().numpy() for name, tensor in weights.items()})


class _Lesson(NamedTuple):
    alone: np.ndarray
    towards: np.ndarray
    targets: tuple[int, int, int]


def _lesson(case: Case, random: Random) -> _Lesson:
    # The model knows its own training data too well, so some of its intents are spoiled.
    turns = Turns.of(
        [
            (message, replace(label, intent=random.choice(INTENTS)))
            if random.random() < _WRONG_INTENTS
            else (message, label)
            for message, label in case.conversation
        ]
    )
    question, answer = (
        i if i is not None and i < _LONGEST else _UNKNOWN for i in (case.question, case.answer)
    )
    targets = question, answer, STATUSES.index(case.status)
    return _Lesson(turns.alone()[:_LONGEST], turns.towards(case.question or 0)[:_LONGEST], targets)


def _loss(weights: dict[str, Tensor], batch: list[_Lesson]) -> Tensor:
    present = torch.arange(_LONGEST) < torch.tensor([len(lesson.alone) for lesson in batch])[:, None]

    def by_conversation(rows: Tensor) -> Tensor:
        return rows.new_full((*present.shape, rows.shape[1]), -1e4).index_put((present,), rows)

    alone, towards = (torch.from_numpy(np.concatenate([lesson[kind] for lesson in batch])) for kind in (0, 1))
    stating = functional.dropout(hidden(weights["alone"], alone), _DROPOUT)
    pooled = by_conversation(hidden(weights["towards"], towards)).amax(1)
    scores = (
        by_conversation(layer(weights["question"], stating))[..., 0],
        by_conversation(layer(weights["answer"], towards))[..., 0],
        layer(weights["status"], functional.dropout(pooled, _DROPOUT)),
    )
    targets = torch.tensor([lesson.targets for lesson in batch]).T
    losses = [functional.cross_entropy(*pair, reduction="sum") for pair in zip(scores, targets, strict=True)]
    return torch.stack(losses).sum() / len(batch) + _ANSWER_PENALTY * weights["answer"].square().sum()
