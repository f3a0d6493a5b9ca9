"""Gives one channel's waiting messages to the model, and saves what it finds.

A channel's stream stays in memory, so a new message costs the same however long the channel is. Settling
reads the unfrozen messages again, from a second stream that stops where the frozen ones end. If that is
missing or outdated (a restart, a late or edited message, a correction), it is rebuilt from stored vectors.
"""

import logging
import time
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, NamedTuple

from sqlalchemy import Connection

from bot import metrics
from bot.logs import log_failure
from bot.store.database import Database
from bot.store.directory import Channel
from bot.store.labelling import Place, Shelf, Stored, Verdict, earliest, set_aside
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
OPEN_STREAMS = 256

_BATCH = 1500
_IDLE_SECONDS = 900
_MOST_REMEMBERED = 4096
_HARMLESS = Message("0", "unbraid", "hello", datetime.fromtimestamp(0, UTC))


class _Checkpoint(NamedTuple):
    stream: "Stream"
    last: Place


class _Open(NamedTuple):
    live: _Checkpoint
    frozen: _Checkpoint | None
    revision: int
    used_at: float = 0


class _Work(NamedTuple):
    channel: Channel
    verdicts: list[Verdict]
    result: _Open


class Progress(NamedTuple):
    labelled: int
    more: bool


class Reader:
    """For one model. Not thread-safe."""

    def __init__(self, database: Database, model: "Disentangler") -> None:
        self._database, self.model = database, model
        self._open: dict[int, _Open] = {}

    def open_channels(self) -> list[int]:
        """Also closes the idle ones."""
        since = time.monotonic() - _IDLE_SECONDS
        self._open = {channel: opened for channel, opened in self._open.items() if opened.used_at > since}
        return list(self._open)

    def label_live(self, channels: Sequence[Channel]) -> list[Channel]:
        """Returns those that must be settled instead, having no stream that their new messages follow."""
        with self._database.reading() as connection:
            # All are begun first, so that the encoder works on later ones beside the network.
            begun = [finish for channel in channels if (finish := self._begin(connection, channel))]
        saved = self._save([work for finish in begun if (work := finish())])
        return [channel for channel in channels if channel not in saved]

    def settle(self, channel: Channel) -> Progress:
        opened = self._open.pop(channel.id, None)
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
            base = frozen.stream if frozen else self.model.stream()
            known = _settled(base, [each for each in parents if each.place < first], context)
            stream = base.fork()
            readings = _settled(stream, [each for each in parents if each.place > first], window)
        except Exception as error:
            self._blame(channel, context + window, error)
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
        frozen = _Checkpoint(base, context[-1].place) if context else frozen
        saved = self._save(
            [_Work(channel, verdicts, _Open(_Checkpoint(stream, window[-1].place), frozen, revision))]
        )
        if cut_short:
            self._open.pop(channel.id, None)
        labelled = sum(verdict.stored.stage is Stage.NEW < verdict.stage for verdict in verdicts)
        return Progress(labelled * bool(saved), cut_short or not saved)

    def _begin(self, connection: Connection, channel: Channel) -> Callable[[], _Work | None] | None:
        """If the model fails here, settling will meet the same failure and find its cause."""
        opened, shelf = self._open.get(channel.id), self._shelf(connection, channel)
        first = earliest(connection, channel, Stage.NEW)
        if not opened or not first or first <= opened.live.last or shelf.revision() != opened.revision:
            return None
        del self._open[channel.id]
        batch, stream = shelf.starting_at(first, UNFROZEN), opened.live.stream

        def finish() -> _Work | None:
            with suppress(Exception):
                verdicts = [
                    _verdict(s, Stage.LIVE, reading) for s, reading in zip(batch, readings, strict=True)
                ]
                return _Work(channel, verdicts, opened._replace(live=_Checkpoint(stream, batch[-1].place)))
            return None

        with suppress(Exception):
            readings = _start(stream, shelf.replied_to(batch), batch, settle=False)
            return finish
        return None

    def _save(self, done: list[_Work]) -> list[Channel]:
        """Returns the channels whose work was kept."""
        if not done:
            return []
        with self._database.writing() as connection:
            # In the order that other writers lock channels in.
            saved = [
                work
                for work in sorted(done, key=lambda work: work.channel.key)
                if self._shelf(connection, work.channel).save(
                    work.result.revision, work.verdicts, self.model.version
                )
            ]
        now = datetime.now(UTC)
        for channel, verdicts, result in saved:
            self._open[channel.id] = result._replace(revision=result.revision + 1, used_at=time.monotonic())
            for verdict in (each for each in verdicts if each.label and each.stored.stage is Stage.NEW):
                metrics.LABEL_SECONDS.observe((now - verdict.stored.stored_at).total_seconds())
        while len(self._open) > OPEN_STREAMS:
            del self._open[next(iter(self._open))]
        return [work.channel for work in saved]

    def _shelf(self, connection: Connection, channel: Channel) -> Shelf:
        return Shelf(connection, channel, self.model.encoder.version)

    def _blame(self, channel: Channel, batch: Sequence[Stored], error: Exception) -> None:
        """Set aside the first message that the model cannot get past, unless the fault is not a message's."""

        def fails(count: int) -> bool:
            try:
                _settled(self.model.stream(), [], batch[:count])
            except Exception:
                return True
            return False

        if is_out_of_memory(error):
            raise error
        list(self.model.label([_HARMLESS]))
        index = bisect_left(range(1, len(batch) + 1), True, key=fails)
        if index == len(batch) or batch[index].set_aside:
            raise error
        with self._database.writing() as connection:
            set_aside(connection, batch[index])
        metrics.SET_ASIDE.inc()
        log_failure(log, f"Set aside message {batch[index].record.message.id!r} of {channel.key.id}", error)


def _context(
    shelf: Shelf, frozen: _Checkpoint | None, first: Place
) -> tuple[_Checkpoint | None, list[Stored]]:
    """The checkpoint if it can be used, and what must be read after it to get to `first`."""
    if frozen and frozen.last < first and len(frozen.stream) < _MOST_REMEMBERED:
        since = shelf.between(frozen.last, first, CONTEXT)
        if len(since) < CONTEXT:
            return frozen, since
    return None, shelf.before(first, CONTEXT)


def is_out_of_memory(error: Exception) -> bool:
    import torch

    return isinstance(error, MemoryError | torch.OutOfMemoryError)


def _start(
    stream: "Stream", parents: Sequence[Stored], batch: Sequence[Stored], *, settle: bool
) -> Iterator["Reading"]:
    stream.recall((parent.record.message, parent.record.label) for parent in parents if parent.record.label)
    return stream.read([stored.record for stored in batch], settle=settle)


def _settled(stream: "Stream", parents: Sequence[Stored], batch: Sequence[Stored]) -> list["Reading"]:
    return list(_start(stream, parents, batch, settle=True))


def _verdict(stored: Stored, stage: Stage, reading: "Reading") -> Verdict:
    label = replace(reading.label, confidence=0) if stored.set_aside else reading.label
    return Verdict(stored, stage, label, reading.vector)
