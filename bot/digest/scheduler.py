"""Runs the publisher every night."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, datetime, timedelta

from apscheduler.schedulers.asyncio import AsyncIOScheduler
from apscheduler.triggers.cron import CronTrigger

from bot.digest.posting import Publisher, Result, report
from bot.logs import log_failure
from bot.settings import DigestSettings

log = logging.getLogger(__name__)

RETRY_AFTER = timedelta(minutes=4)
_RETRIES = 15


def nightly_trigger(settings: DigestSettings) -> CronTrigger:
    at = settings.time
    return CronTrigger(hour=at.hour, minute=at.minute, second=at.second, timezone=settings.timezone)


@contextmanager
def scheduled(publisher: Publisher, settings: DigestSettings) -> Iterator[None]:
    # By default a run that starts a second late is dropped.
    scheduler = AsyncIOScheduler(timezone=settings.timezone, job_defaults={"misfire_grace_time": None})

    async def publish(day: date, retries: int) -> None:
        try:
            results = await publisher.publish(day)
            log.info("%s", report(results))
            if not (results[Result.FAILED] or results[Result.BUSY]):
                return
        except Exception as error:
            log_failure(log, "Could not post digests", error)
        if retries:
            scheduler.add_job(publish, args=(day, retries - 1), next_run_time=now() + RETRY_AFTER)

    async def publish_tonight() -> None:
        # A run that was held up past midnight still belongs to the day that it was due on.
        started = now()
        await publish(started.date() - timedelta(days=started.time() < settings.time), _RETRIES)

    def now() -> datetime:
        return datetime.now(settings.timezone)

    if settings.enabled:
        scheduler.add_job(publish_tonight, nightly_trigger(settings))
        log.info("Digests are posted at %s, %s time.", f"{settings.time:%H:%M}", settings.timezone)
    scheduler.start()
    try:
        yield
    finally:
        scheduler.shutdown(wait=False)
