"""The worker that labels stored messages.

A channel's stream stays in memory, so a new message costs the same however long the channel is. Whatever
a stream cannot take in order (a restart, a late or edited message, a backlog) is handled by settling:
a bounded window is read again from stored vectors, with the older labels taken as given.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from bot.logs import log_failure
from bot.store.database import Database
from bot.store.directory import Channel
from bot.store.labelling import Backlog, Place, Shelf, Stored, Verdict, backlogs, earliest
from bot.store.tables import Stage

if TYPE_CHECKING:
    from disentangle import Disentangler
    from disentangle.stream import Reading, Stream

log = logging.getLogger(__name__)

CONTEXT = 512
"""Earlier messages that are read again to rebuild a stream."""
UNFROZEN = 64
"""The newest messages, whose labels can still change."""
SETTLE_AFTER_SECONDS = 20.0

_BATCH = 2000
_OPEN_STREAMS = 128
_POLL_SECONDS = 1.0
_RETRY_SECONDS = 30.0


class _OpenStream(NamedTuple):
    stream: "Stream"
    revision: int
    last: Place


class Labeller:
    def __init__(self, database: Database, model: Callable[[], Awaitable["Disentangler"]]) -> None:
        """`model` is called whenever the model is needed, so that it can load late."""
        self._database, self._model = database, model
        self._streams: dict[int, _OpenStream] = {}
        self._unchanged_since: dict[Backlog, float] = {}
        self._retry_at: dict[int, float] = {}
        self._arrival = asyncio.Event()
        self._turn = asyncio.Lock()

    def wake(self) -> None:
        self._arrival.set()

    async def run(self) -> None:
        """Label for ever. It also polls, since other processes may write to the store."""
        await self._model()
        while True:
            self._arrival.clear()
            try:
                if await self.step():
                    continue
            except Exception as error:
                log_failure(log, "Could not look for messages to label", error)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._arrival.wait(), _POLL_SECONDS)

    async def step(self) -> bool:
        """Give each channel one batch of whatever is due. False if nothing was."""
        async with self._database.reading() as connection:
            waiting = await backlogs(connection)
        now, worked = time.monotonic(), False
        self._unchanged_since = {backlog: self._unchanged_since.get(backlog, now) for backlog in waiting}
        for backlog in waiting:
            quiet = now - self._unchanged_since[backlog] >= SETTLE_AFTER_SECONDS
            settle = backlog.new + backlog.live > UNFROZEN or (quiet and not backlog.new)
            if not (settle or backlog.new) or now < self._retry_at.get(backlog.channel.id, 0):
                continue
            try:
                async with self._turn:
                    if settle or not await self._label_live(backlog.channel):
                        await self._settle(backlog.channel)
                del self._unchanged_since[backlog]
                worked = True
            except Exception as error:
                log_failure(log, f"Could not label {backlog.channel.key.id}; will try again", error)
                self._retry_at[backlog.channel.id] = now + _RETRY_SECONDS
        return worked

    async def catch_up(self, channel: Channel, advance: Callable[[int], object] = lambda count: None) -> None:
        """Settle everything that the channel holds now."""
        more = True
        while more:
            async with self._turn:
                count, more = await self._settle(channel)
            advance(count)

    async def _label_live(self, channel: Channel) -> bool:
        """False if the channel has no stream that its new messages follow on from."""
        opened = self._streams.pop(channel.id, None)
        if opened is None:
            return False
        shelf = Shelf(channel, (await self._model()).encoder.version)
        async with self._database.reading() as connection:
            first = await earliest(connection, channel, Stage.NEW)
            if not first or first <= opened.last or await shelf.revision(connection) != opened.revision:
                return False
            batch = await shelf.starting_at(connection, first, UNFROZEN)
            parents = await shelf.replied_to(connection, batch)
        readings = await asyncio.to_thread(_read, opened.stream, parents, batch, settle=False)
        verdicts = [
            Verdict(stored, Stage.LIVE, *reading) for stored, reading in zip(batch, readings, strict=True)
        ]
        await self._save(channel, shelf, verdicts, opened._replace(last=batch[-1].place))
        return True

    async def _settle(self, channel: Channel) -> tuple[int, bool]:
        """Returns how many messages left the backlog, and whether more may be waiting."""
        async with self._database.reading() as connection:
            if not await earliest(connection, channel, Stage.NEW, Stage.LIVE):
                return 0, False
        model = await self._model()
        shelf = Shelf(channel, model.encoder.version)
        async with self._database.reading() as connection:
            revision = await shelf.revision(connection)
            first = await earliest(connection, channel, Stage.NEW, Stage.LIVE, Stage.SETTLED)
            if first is None:
                return 0, False
            window = await shelf.starting_at(connection, first, _BATCH)
            last_open = max(index for index, stored in enumerate(window) if stored.stage is not Stage.FROZEN)
            cut_short = len(window) == _BATCH or last_open + 1 + UNFROZEN < len(window)
            batch = await shelf.before(connection, first, CONTEXT) + window[: last_open + 1 + UNFROZEN]
            parents = await shelf.replied_to(connection, batch)
        stream = model.stream()
        readings = await asyncio.to_thread(_read, stream, parents, batch, settle=True)
        verdicts = [
            _verdict(stored, reading, recent=index >= len(batch) - UNFROZEN, cut_short=cut_short)
            for index, (stored, reading) in enumerate(zip(batch, readings, strict=True))
        ]
        saved = await self._save(channel, shelf, verdicts, _OpenStream(stream, revision, batch[-1].place))
        if cut_short:
            self._streams.pop(channel.id, None)
        return saved * sum(v.stored.stage <= Stage.LIVE < v.stage for v in verdicts), cut_short or not saved

    async def _save(
        self, channel: Channel, shelf: Shelf, verdicts: list[Verdict], opened: _OpenStream
    ) -> bool:
        version = (await self._model()).version
        self._streams.pop(channel.id, None)
        async with self._database.writing() as connection:
            saved = await shelf.save(connection, opened.revision, verdicts, version)
        if saved:
            self._streams[channel.id] = opened._replace(revision=opened.revision + 1)
            if len(self._streams) > _OPEN_STREAMS:
                del self._streams[next(iter(self._streams))]
        return saved


def _read(
    stream: "Stream", parents: Sequence[Stored], batch: Sequence[Stored], *, settle: bool
) -> list["Reading"]:
    stream.recall((parent.record.message, parent.record.label) for parent in parents if parent.record.label)
    return list(stream.read([stored.record for stored in batch], settle=settle))


def _verdict(stored: Stored, reading: "Reading", *, recent: bool, cut_short: bool) -> Verdict:
    if stored.stage is Stage.FROZEN or (recent and cut_short):
        # The end of a window that was cut short lacks its later messages; the next window has them.
        return Verdict(stored, stored.stage, None, reading.vector)
    return Verdict(stored, Stage.SETTLED if recent else Stage.FROZEN, *reading)
