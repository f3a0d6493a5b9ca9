"""Labels one channel as its messages arrive."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy, deepcopy
from itertools import chain, islice, pairwise
from typing import NamedTuple

import numpy as np
import torch

from disentangle.decoder import Candidate, Decoder
from disentangle.encoder import Encoder
from disentangle.features import LOOKAHEAD, describe
from disentangle.layers import Decision
from disentangle.lexicon import Lexicon
from disentangle.messages import INTENTS, Intent, Label, Message, Record
from disentangle.network import Memory, Network
from disentangle.observer import Observation, Observer
from disentangle.parts import Part
from disentangle.window import Columns, Window

_BLOCK = 192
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


class Stream:
    """The work for each message is bounded, however long the channel. Not thread-safe."""

    def __init__(self, network: Network, encoder: Encoder, lexicon: Lexicon) -> None:
        self._network = network
        self._encoder = encoder
        self._observer = Observer(lexicon)
        self._decoder = Decoder(network.config.calibration)
        self._past: Columns = {}
        self._past_ids: list[str] = []
        self._memories: list[Memory] = []
        self._gone_live = False

    def __len__(self) -> int:
        """How many labels it remembers."""
        return len(self._decoder)

    def fork(self) -> "Stream":
        """A copy that goes on separately."""
        twin = copy(self)  # Its arrays are replaced, never changed, so they can be shared.
        twin._observer, twin._decoder = deepcopy(self._observer), self._decoder.fork()
        return twin

    def add(self, message: Message) -> Label:
        """The live label of the channel's next message. One that is given again keeps its label."""
        label = self._decoder.label_of(message)
        if label is None:
            ((label, _),) = self.read([Record(message)])
        return label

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
        self._gone_live = not settle
        for record in records:
            if record.frozen and record.label:
                self._decoder.reserve(record.message, record.label)
        blocks = self._started_blocks(records)
        # The encoder starts at once and is kept a block ahead, so that it works beside the network.
        encoded = chain.from_iterable(block for block, _ in pairwise(chain([next(blocks, ())], blocks, [()])))
        return self._placed(records, self._opinions(encoded, settle))

    def _placed(self, records: Sequence[Record], opinions: Iterator[_Opinion]) -> Iterator[Reading]:
        for record in records:
            message, opinion = record.message, None if record.message.system else next(opinions)
            if record.frozen and record.label:
                label = self._decoder.keep(message, record.label)
            elif opinion:
                label = self._decoder.place(message, opinion.candidates, opinion.intent, record.label)
            else:
                label = self._decoder.place_alone(message, record.label)
            yield Reading(label, opinion.vector if opinion else None)

    def _opinions(self, encoded: Iterator[_Encoded], settle: bool) -> Iterator[_Opinion]:
        size = _BLOCK + LOOKAHEAD * settle
        observations: list[Observation] = []
        vectors: list[np.ndarray] = []
        while (arrivals := list(islice(encoded, size - len(vectors)))) or vectors:
            observations += [observation for observation, _ in arrivals]
            vectors += [vector for _, vector in arrivals]
            count = _BLOCK if len(vectors) == size else len(vectors)
            yield from self._advance(observations, vectors, count, settle)
            del observations[:count], vectors[:count]

    def _started_blocks(self, records: Sequence[Record]) -> Iterator[Iterable[_Encoded]]:
        spoken = (
            (seen, record.vector) for record in records if (seen := self._observer.observe(record.message))
        )
        while block := list(islice(spoken, _BLOCK)):
            texts = [observation.prose for observation, vector in block if vector is None]
            yield _filled(block, self._encoder.start(texts) if texts else iter(()))

    @torch.inference_mode()
    def _advance(
        self, observations: list[Observation], vectors: list[np.ndarray], count: int, settle: bool
    ) -> list[_Opinion]:
        """Move on by a block's first `count` messages; the rest are only looked ahead to."""
        stacked = np.array(vectors)
        window = Window.of(self._past, observations, self._network.topics(stacked))
        features = describe(window, observations, stacked, settled=settle)
        output = self._network(features, self._memories)
        ids = self._past_ids + [observation.message.id for observation in observations]
        self._past, kept = window.past_after(count)
        self._past_ids = [ids[index] for index in kept.tolist()]
        self._memories = [memory.select(kept) for memory in output.memories]
        decision = output.decisions[-1]
        if Part.JOINT in self._network.config.without:
            decision = decision._replace(conversations=None)
        intents = [INTENTS[index] for index in decision.intents.argmax(1).tolist()]
        return list(
            map(_Opinion, _likely(decision, decision.candidates[:count].cpu().numpy(), ids), intents, vectors)
        )


def _filled(
    block: list[tuple[Observation, np.ndarray | None]], missing: Iterator[np.ndarray]
) -> Iterator[_Encoded]:
    return ((observation, next(missing) if vector is None else vector) for observation, vector in block)


def _likely(decision: Decision, candidates: np.ndarray, ids: list[str]) -> list[list[Candidate]]:
    chances, links = decision.joint().cpu().numpy(), decision.links.exp().cpu().numpy()
    likely = np.nonzero(chances[: len(candidates)] > _NEGLIGIBLE)
    rows: list[list[Candidate]] = [[] for _ in candidates]
    for row, index, chance, link in zip(
        *(values.tolist() for values in (likely[0], candidates[likely], chances[likely], links[likely])),
        strict=True,
    ):
        rows[row].append(Candidate(ids[index], chance, link))
    return rows
