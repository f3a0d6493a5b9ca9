"""What the bot does by the clock."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from functools import partial

from apscheduler.schedulers.asyncio import AsyncIOScheduler

from bot.adapters import Adapter, Core
from bot.digest.posting import Publisher
from bot.digest.scheduler import Scheduler
from bot.housekeeping import erase_expired
from bot.labelling.worker import labelled_elsewhere
from bot.logs import log_failure

log = logging.getLogger(__name__)

TICK_SECONDS = 3


@asynccontextmanager
async def scheduled_jobs(core: Core, adapters: Sequence[Adapter]) -> AsyncIterator[None]:
    settings, database = core.settings, core.database
    # By default a run that starts a second late is dropped. One that outlasts its interval is no fault.
    clock = AsyncIOScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None})
    logging.getLogger("apscheduler").setLevel(logging.CRITICAL)

    def every(seconds: float, what: str, job: Callable[[], Awaitable[None]]) -> None:
        async def run() -> None:
            try:
                await job()
            except Exception as error:
                log_failure(log, f"Could not {what}", error)

        clock.add_job(run, "interval", seconds=seconds, next_run_time=datetime.now(UTC))

    settle = core.labeller.catch_up if "label" in settings.roles else partial(labelled_elsewhere, database)
    publishers = [Publisher(database, settings, core.archive, each.destination, settle) for each in adapters]
    schedulers = [Scheduler(database, settings.digest, publisher) for publisher in publishers]
    for scheduler in schedulers:
        every(TICK_SECONDS, "mend digests", scheduler.mend)
        if settings.digest.enabled:
            every(TICK_SECONDS, "post digests", scheduler.post_due)
    every(3600, "erase expired messages", partial(erase_expired, database, settings.retention_days))
    every(60, "clear the database's log", database.scrub)
    clock.start()
    try:
        yield
    finally:
        for scheduler in schedulers:
            await scheduler.stop()
        clock.shutdown(wait=False)
