"""Gives waiting messages to the model, and saves what it finds.

Settling reads a channel's unfrozen messages again, from a stream that stops where the frozen ones end. If
that is missing or outdated (a restart, a late or edited message, a correction), stored vectors rebuild it.
"""

import logging
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, NamedTuple

from sqlalchemy import Connection

from bot import metrics
from bot.labelling.streams import Checkpoint, Opened, OpenStreams
from bot.logs import log_failure
from bot.models import Models
from bot.store.database import Database
from bot.store.directory import Channel
from bot.store.findings import Findings, Verdict, save
from bot.store.labelling import Place, Shelf, Stored, earliest, set_aside
from bot.store.tables import Stage
from disentangle import Message

if TYPE_CHECKING:
    from disentangle import Disentangler
    from disentangle.stream import Reading, Stream

log = logging.getLogger(__name__)

CONTEXT = 512
"""Earlier messages that are read again to rebuild a stream."""
UNFROZEN = 64
"""The newest messages, whose labels can still change."""

_BATCH = 1500
_MOST_REMEMBERED = 4096
_HARMLESS = Message("0", "unbraid", "hello", datetime.fromtimestamp(0, UTC))


class _Work(NamedTuple):
    findings: Findings
    live: Checkpoint
    frozen: Checkpoint | None


class _Arrivals(NamedTuple):
    channel: Channel
    opened: Opened
    batch: list[Stored]


class Progress(NamedTuple):
    labelled: int
    more: bool


class Reader:
    """Not thread-safe."""

    def __init__(self, database: Database, models: Models) -> None:
        self._database, self.models = database, models
        self.streams = OpenStreams()

    def warm_up(self) -> None:
        """Spares the first message the wait for a model to be compiled."""
        for model in self.models:
            model.stream().add(_HARMLESS)

    def label_live(self, channels: Sequence[Channel]) -> list[Channel]:
        """Returns those that it labelled. The rest have no stream that their new messages follow."""
        by_model: defaultdict[Disentangler, list[_Arrivals]] = defaultdict(list)
        with self._database.reading() as connection:
            for channel in channels:
                if arrivals := self._arrivals(connection, channel):
                    by_model[self.models.of(channel.key)].append(arrivals)
        done: list[_Work] = []
        for model, group in by_model.items():
            try:
                done += _labelled_together(model, group)
            except Exception as error:
                if is_out_of_memory(error):
                    raise
                log_failure(log, "Could not label on arrival; will settle those channels instead", error)
        return self._save(done)

    def settle(self, channel: Channel) -> Progress:
        opened, model = self.streams.take(channel.id), self.models.of(channel.key)
        with self._database.reading() as connection:
            shelf = self._shelf(connection, channel)
            revision = shelf.revision()
            first = earliest(connection, channel, Stage.NEW, Stage.LIVE, Stage.SETTLED)
            window = shelf.starting_at(first, _BATCH) if first else []
            unfrozen = [index for index, stored in enumerate(window) if stored.stage is not Stage.FROZEN]
            if not (first and unfrozen and earliest(connection, channel, Stage.NEW, Stage.LIVE)):
                return Progress(0, more=False)
            end = unfrozen[-1] + 1 + UNFROZEN
            cut_short, window = len(window) == _BATCH or end < len(window), window[:end]
            frozen, context = _context(
                shelf, opened.frozen if opened and opened.revision == revision else None, first
            )
            parents = shelf.replied_to(context + window)
        try:
            base = frozen.stream if frozen else model.stream()
            base.forget_distant()
            known = _settled(base, [each for each in parents if each.place < first], context)
            stream = base.fork()
            readings = _settled(stream, [each for each in parents if each.place > first], window)
        except Exception as error:
            self._blame(model, channel, context + window, error)
            return Progress(0, more=True)
        # Only a changed encoder leaves context without its vectors.
        verdicts = [
            Verdict(stored, stored.stage, None, reading.vector)
            for stored, reading in zip(context, known, strict=True)
            if stored.record.vector is None and reading.vector is not None
        ]
        for index, (stored, reading) in enumerate(zip(window, readings, strict=True)):
            recent = index >= len(window) - UNFROZEN
            if stored.stage is Stage.FROZEN or (recent and cut_short):
                # The end of a window that was cut short lacks its later messages; the next window has them.
                verdicts.append(Verdict(stored, stored.stage, None, reading.vector))
            else:
                verdicts.append(_verdict(stored, Stage.SETTLED if recent else Stage.FROZEN, reading))
        frozen = Checkpoint(base, context[-1].place) if context else frozen
        findings = Findings(channel, revision, model.version, model.encoder.version, verdicts)
        saved = self._save([_Work(findings, Checkpoint(stream, window[-1].place), frozen)])
        if cut_short:
            self.streams.take(channel.id)
        labelled = sum(verdict.stored.stage is Stage.NEW < verdict.stage for verdict in verdicts)
        return Progress(labelled * bool(saved), cut_short or not saved)

    def _arrivals(self, connection: Connection, channel: Channel) -> _Arrivals | None:
        if not (opened := self.streams.take(channel.id)):
            return None
        shelf = self._shelf(connection, channel)
        batch = shelf.arrivals(opened.revision, UNFROZEN)
        if not batch or batch[0].place <= opened.live.last:
            self.streams.put(channel.id, opened)
            return None
        _recall(opened.live.stream, shelf.replied_to(batch))
        return _Arrivals(channel, opened, batch)

    def _save(self, done: list[_Work]) -> list[Channel]:
        """Returns the channels whose work was kept."""
        if not done:
            return []
        with self._database.writing(durable=False) as connection:
            saved = save(connection, [work.findings for work in done])
        now = datetime.now(UTC)
        for findings, live, frozen in (work for work in done if work.findings.channel in saved):
            self.streams.put(findings.channel.id, Opened(live, frozen, findings.revision + 1))
            for verdict in (
                each for each in findings.verdicts if each.label and each.stored.stage is Stage.NEW
            ):
                metrics.LABEL_SECONDS.observe((now - verdict.stored.stored_at).total_seconds())
        return saved

    def _shelf(self, connection: Connection, channel: Channel) -> Shelf:
        return Shelf(connection, channel, self.models.of(channel.key).encoder.version)

    def _blame(
        self, model: "Disentangler", channel: Channel, batch: Sequence[Stored], error: Exception
    ) -> None:
        """Set aside the first message that the model cannot get past, unless the fault is not a message's."""

        def fails(count: int) -> bool:
            try:
                _settled(model.stream(), [], batch[:count])
            except Exception:
                return True
            return False

        if is_out_of_memory(error):
            raise error
        list(model.label([_HARMLESS]))
        index = bisect_left(range(1, len(batch) + 1), True, key=fails)
        if index == len(batch) or batch[index].set_aside:
            raise error
        with self._database.writing() as connection:
            set_aside(connection, batch[index])
        metrics.SET_ASIDE.inc()
        log_failure(log, f"Set aside message {batch[index].record.message.id!r} of {channel.key.id}", error)


def _context(shelf: Shelf, frozen: Checkpoint | None, first: Place) -> tuple[Checkpoint | None, list[Stored]]:
    """The checkpoint if it can be used, and what must be read after it to get to `first`."""
    if frozen and frozen.last < first and len(frozen.stream) < _MOST_REMEMBERED:
        since = shelf.between(frozen.last, first, CONTEXT)
        if len(since) < CONTEXT:
            return frozen, since
    return None, shelf.before(first, CONTEXT)


def is_out_of_memory(error: Exception) -> bool:
    from disentangle import runtimes

    return runtimes.is_out_of_memory(error)


def _labelled_together(model: "Disentangler", group: Sequence[_Arrivals]) -> list[_Work]:
    from disentangle.stream import read_together

    # Each channel's first message, then each one's second: the network takes one of each at a time.
    turns = [(each, each.batch[turn]) for turn in range(UNFROZEN) for each in group if turn < len(each.batch)]
    readings = read_together(model, [(each.opened.live.stream, stored.record) for each, stored in turns])
    verdicts = defaultdict(list)
    for (each, stored), reading in zip(turns, readings, strict=True):
        verdicts[each.channel.id].append(_verdict(stored, Stage.LIVE, reading))
    return [
        _Work(
            Findings(channel, opened.revision, model.version, model.encoder.version, verdicts[channel.id]),
            Checkpoint(opened.live.stream, batch[-1].place),
            opened.frozen,
        )
        for channel, opened, batch in group
    ]


def _recall(stream: "Stream", parents: Sequence[Stored]) -> None:
    stream.recall((parent.record.message, parent.record.label) for parent in parents if parent.record.label)


def _settled(stream: "Stream", parents: Sequence[Stored], batch: Sequence[Stored]) -> list["Reading"]:
    _recall(stream, parents)
    return list(stream.read([stored.record for stored in batch], settle=True))


def _verdict(stored: Stored, stage: Stage, reading: "Reading") -> Verdict:
    label = replace(reading.label, confidence=0) if stored.set_aside else reading.label
    return Verdict(stored, stage, label, reading.vector)
