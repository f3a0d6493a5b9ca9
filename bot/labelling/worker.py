"""Decides which channel is labelled when. The `stage` of stored messages is the queue."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from threading import Lock

from bot.errors import UnbraidError
from bot.labelling.agenda import Agenda
from bot.labelling.reader import UNFROZEN, Progress, Reader, is_out_of_memory
from bot.logs import log_failure
from bot.models import LazyModels
from bot.store.database import Database
from bot.store.directory import Channel
from bot.store.engines import Duty, Leases
from bot.store.history import count_unlabelled
from bot.store.labelling import backlogs, earliest
from bot.store.tables import Stage

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.25
_RETRY_SECONDS = 5.0
_SLICE_SECONDS = 0.05
_SETTLING_SHARE = 0.25
"""Of the time that a round's live labels took: enough to keep up, yet rounds do not grow ever longer."""
_SAVED_TOGETHER = 64
_WAIT_FOR_OTHERS_SECONDS = 120


class Labeller:
    def __init__(self, database: Database, models: LazyModels) -> None:
        self._database, self._models = database, models
        self._reader: Reader | None = None
        self._leases = Leases(database.engine, Duty.LABELLING)
        self._agenda = Agenda()
        self._retry_at: dict[int, float] = {}
        self._arrival = asyncio.Event()
        self._turn = Lock()

    def wake(self) -> None:
        self._arrival.set()

    async def run(self) -> None:
        """Label for ever. It also polls, since other processes may write to the store."""
        reader = await self._current_reader()
        try:
            await asyncio.to_thread(self._warm_up, reader)
            while True:
                self._arrival.clear()
                try:
                    if await self.step():
                        continue
                except Exception as error:
                    log_failure(log, "Could not label; will try again", error)
                    await asyncio.sleep(_RETRY_SECONDS)
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._arrival.wait(), _POLL_SECONDS)
        finally:
            await asyncio.to_thread(self.close)

    async def step(self) -> bool:
        """Give each channel one batch of whatever is due. False if nothing was."""
        reader = await self._current_reader()
        try:
            return await asyncio.to_thread(self._round, reader)
        except Exception as error:
            if not self._left_the_gpu(reader, error):
                raise
            return True

    async def catch_up(self, channel: Channel, advance: Callable[[int], object] = lambda count: None) -> None:
        """Settle everything that the channel holds now. The model is loaded only if something waits."""

        def settle() -> Progress:
            with self._turn:
                return reader.settle(channel)

        more = await self._database.read(earliest, channel, Stage.NEW, Stage.LIVE) is not None
        while more:
            reader = await self._current_reader()
            try:
                labelled, more = await asyncio.to_thread(settle)
                advance(labelled)
            except Exception as error:
                if not self._left_the_gpu(reader, error):
                    raise

    def close(self) -> None:
        """Let other processes have its channels."""
        with self._turn:
            self._leases.close()

    async def _current_reader(self) -> Reader:
        models = await self._models()
        if self._reader is None or self._reader.models is not models:
            self._reader = Reader(self._database, models)
        return self._reader

    def _warm_up(self, reader: Reader) -> None:
        """If it fails, settling still labels every message."""
        with self._turn:
            try:
                reader.warm_up()
            except Exception as error:
                if not self._left_the_gpu(reader, error):
                    log_failure(log, "Could not prepare the model for live labels", error)

    def _round(self, reader: Reader) -> bool:
        """Live labels come first, and what takes long is done a little at a time."""
        with self._turn:
            now = time.monotonic()
            with self._database.reading() as connection:
                if self._agenda.needs_survey(now):
                    reader.streams.close_idle()
                    self._leases.keep_only(reader.streams)
                    self._agenda.survey(backlogs(connection, Stage.LIVE), now)
                new = backlogs(connection, Stage.NEW)
            ours = {channel: count for channel, count in new.items() if self._is_ours(channel)}
            few = [channel for channel, count in ours.items() if count <= UNFROZEN]
            for start in range(0, len(few), _SAVED_TOGETHER):
                for channel in reader.label_live(few[start : start + _SAVED_TOGETHER]):
                    del ours[channel]
            self._agenda.plan(ours)
            deadline = time.monotonic() + max(_SLICE_SECONDS, _SETTLING_SHARE * (time.monotonic() - now))
            worked = bool(few)
            while time.monotonic() < deadline and (due := self._agenda.pop()):
                if self._is_ours(due):
                    self._settle(reader, due)
                    worked = True
        return worked

    def _is_ours(self, channel: Channel) -> bool:
        return time.monotonic() >= self._retry_at.get(channel.id, 0) and self._leases.take(channel.id)

    def _settle(self, reader: Reader, channel: Channel) -> None:
        try:
            reader.settle(channel)
        except Exception as error:
            if is_out_of_memory(error):
                raise
            log_failure(log, f"Could not label {channel.key.id}; will try again", error)
            self._retry_at[channel.id] = time.monotonic() + _RETRY_SECONDS

    def _left_the_gpu(self, reader: Reader, error: Exception) -> bool:
        if not is_out_of_memory(error) or reader.models.general.device.type == "cpu":
            return False
        log.warning("The GPU ran out of memory. Labelling goes on with the CPU until the next start.")
        self._models.use_cpu()
        return True


async def labelled_elsewhere(database: Database, channel: Channel) -> None:
    """Wait for another process to label the channel's backlog, which a digest would otherwise miss."""
    for _ in range(int(_WAIT_FOR_OTHERS_SECONDS / _POLL_SECONDS)):
        if not await database.read(count_unlabelled, [channel]):
            return
        await asyncio.sleep(_POLL_SECONDS)
    raise UnbraidError("Its messages are not being labelled. Is a process with the label role running?")
