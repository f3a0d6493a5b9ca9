"""Labels channels as their messages arrive."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from itertools import chain, islice, pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch

from disentangle.decoder import Candidate, Decoder
from disentangle.encoder import Encoder
from disentangle.features import LOOKAHEAD, Features, describe
from disentangle.messages import INTENTS, Intent, Label, Message, Record
from disentangle.observer import Observation, Observer
from disentangle.past import Past
from disentangle.runtimes import turn_on
from disentangle.step import Answer, Question
from disentangle.window import Window

if TYPE_CHECKING:
    from disentangle.model import Disentangler

_BLOCK = 192
_MOST_TOGETHER = 16
"""Few enough for the encoder to be working on the next ones meanwhile."""
_NEGLIGIBLE = 1e-3

_Encoded = tuple[Observation, np.ndarray]


class Reading(NamedTuple):
    label: Label
    vector: np.ndarray | None
    """None for a system message."""


class _Opinion(NamedTuple):
    candidates: list[Candidate]
    intent: Intent
    vector: np.ndarray


class _Asked(NamedTuple):
    window: Window
    features: Features
    question: Question[np.ndarray]


class Stream:
    """One channel. The work for each message is bounded, however long the channel. Not thread-safe."""

    def __init__(self, model: "Disentangler") -> None:
        self._model = model
        self._observer = Observer(model.lexicon)
        self._decoder = Decoder(model.network.config.calibration)
        self._past = Past(model.network)
        self._gone_live = self._spoiled = False

    def __len__(self) -> int:
        """How many conversations it remembers."""
        return len(self._decoder)

    def fork(self) -> "Stream":
        """A copy that goes on separately."""
        twin = copy(self)
        twin._observer, twin._decoder, twin._past = (
            copy(self._observer),
            copy(self._decoder),
            copy(self._past),
        )
        return twin

    def add(self, message: Message) -> Label:
        """The live label of the channel's next message. One that is given again keeps its label."""
        return self._model.add_each([(self, message)])[0]

    @property
    def labels(self) -> Mapping[str, Label]:
        """By message id."""
        return self._decoder.labels

    def forget_distant(self) -> None:
        """Drop the labels of messages out of reach. A native reply to one then needs `recall`."""
        self._decoder.keep_only(self._past.ids)

    def recall(self, labelled: Iterable[tuple[Message, Label]]) -> None:
        """Make known where older messages are, so that native replies to them follow."""
        for message, label in labelled:
            self._decoder.keep(message, label)

    def read(self, records: Sequence[Record], *, settle: bool = False) -> Iterator[Reading]:
        """Label the channel's next messages. A stream that has labelled any live can no longer settle."""
        if settle:
            if self._gone_live:
                raise ValueError("A stream that has gone live cannot settle.")
            self._decoder.expect(record.message for record in records)
        self._announce(records, live=not settle)
        spoken = self._observed(records)
        blocks = (
            _encoded(self._model.encoder, block) for block in iter(lambda: [*islice(spoken, _BLOCK)], [])
        )
        # The encoder starts at once and is kept a block ahead, so that it works beside the network.
        encoded = chain.from_iterable(block for block, _ in pairwise(chain([next(blocks, ())], blocks, [()])))
        opinions = self._opinions(encoded, settle)
        return (self._placed(record, opinions) for record in records)

    def _announce(self, records: Iterable[Record], *, live: bool) -> None:
        if self._spoiled:
            raise ValueError("An error left this stream half-way through a message. Start a new one.")
        self._gone_live = live
        for record in records:
            if record.frozen and record.label:
                self._decoder.reserve(record.message, record.label)

    def _observed(self, records: Iterable[Record]) -> Iterator[tuple[Observation, np.ndarray | None]]:
        return (
            (seen, record.vector) for record in records if (seen := self._observer.observe(record.message))
        )

    def _placed(self, record: Record, opinions: Iterator[_Opinion]) -> Reading:
        message, opinion = record.message, None if record.message.system else next(opinions)
        if record.frozen and record.label:
            label = self._decoder.keep(message, record.label)
        elif opinion:
            label = self._decoder.place(message, opinion.candidates, opinion.intent, record.label)
        else:
            label = self._decoder.place_alone(message, record.label)
        return Reading(label, opinion.vector if opinion else None)

    def _opinions(self, encoded: Iterator[_Encoded], settle: bool) -> Iterator[_Opinion]:
        size = _BLOCK + LOOKAHEAD * settle
        observations: list[Observation] = []
        vectors: list[np.ndarray] = []
        while (arrivals := list(islice(encoded, size - len(vectors)))) or vectors:
            observations += [observation for observation, _ in arrivals]
            vectors += [vector for _, vector in arrivals]
            count = _BLOCK if len(vectors) == size else len(vectors)
            yield from self._advance(observations, np.array(vectors), count, settle)
            del observations[:count], vectors[:count]

    @torch.inference_mode()
    def _advance(
        self, observations: list[Observation], vectors: np.ndarray, count: int, settle: bool
    ) -> list[_Opinion]:
        """Move on by a block's first `count` messages; the rest are only looked ahead to."""
        network, window = self._model.network, self._past.window(observations, vectors)
        features = describe(window, observations, vectors, settled=settle)
        with turn_on(network.device):
            output = network(features, self._past.memories(network.device))
            decided = network.verdict(output)
            self._past.take_block(window, count, output.memories)
            chosen, *verdict = (each[:count].cpu().numpy() for each in decided)
        return _opinions(window.ids[chosen], *verdict, vectors=vectors)

    def _ask(self, observation: Observation, vector: np.ndarray) -> _Asked:
        window = self._past.window([observation], vector[None])
        features = describe(window, [observation], vector[None], settled=False)
        return _Asked(window, features, self._past.question(features))


def read_together(model: "Disentangler", arrivals: Sequence[tuple[Stream, Record]]) -> list[Reading]:
    """Label live. Neighbouring arrivals from different streams go through the network as one batch."""
    for stream, record in arrivals:
        stream._announce([record], live=True)
    try:
        return _read_together(model, arrivals)
    except BaseException:
        for stream, _ in arrivals:
            stream._spoiled = True
        raise


def _read_together(model: "Disentangler", arrivals: Sequence[tuple[Stream, Record]]) -> list[Reading]:
    streams, spoken = [], []
    for stream, record in arrivals:
        for seen in stream._observed([record]):
            streams.append(stream)
            spoken.append(seen)
    opinions, batch = [], dict[Stream, _Asked]()
    for stream, (observation, vector) in zip(streams, _encoded(model.encoder, spoken), strict=True):
        if stream in batch or len(batch) == _MOST_TOGETHER:
            opinions += _answered(model, batch)
            batch = {}
        batch[stream] = stream._ask(observation, vector)
    remaining = chain(opinions, _answered(model, batch) if batch else ())
    return [stream._placed(record, remaining) for stream, record in arrivals]


def _answered(model: "Disentangler", batch: dict[Stream, _Asked]) -> list[_Opinion]:
    questions = Question(*map(np.array, zip(*(asked.question for asked in batch.values()), strict=True)))
    answers, ids = Answer(*model.step(questions)), []
    for (stream, (window, features, _)), *row in zip(batch.items(), *answers, strict=True):
        answer = Answer(*row)
        stream._past.take_answer(window, answer)
        # Columns past the end are absent candidates, which have no chance.
        ids.append(window.ids[features.candidates[0].take(answer.columns, mode="clip")])
    return _opinions(
        np.array(ids), answers.chances, answers.links, answers.intents, vectors=questions.vectors
    )


def _encoded(encoder: Encoder, spoken: list[tuple[Observation, np.ndarray | None]]) -> Iterable[_Encoded]:
    texts = [observation.prose for observation, vector in spoken if vector is None]
    missing = encoder.start(texts) if texts else iter(())
    return ((observation, next(missing) if vector is None else vector) for observation, vector in spoken)


def _opinions(
    ids: np.ndarray, chances: np.ndarray, links: np.ndarray, intents: np.ndarray, *, vectors: np.ndarray
) -> list[_Opinion]:
    likely = chances > _NEGLIGIBLE
    candidates = zip(*(values[likely].tolist() for values in (links, chances, ids)), strict=True)
    rows = [list(islice(candidates, count)) for count in likely.sum(1).tolist()]
    return list(map(_Opinion, rows, [INTENTS[index] for index in intents.tolist()], vectors))
