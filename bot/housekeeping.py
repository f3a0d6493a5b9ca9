"""Erases what is no longer to be kept."""

import logging
from datetime import UTC, datetime, timedelta

from bot.store.database import Database
from bot.store.directory import channels_where
from bot.store.erasure import EXPIRY_BATCH, expire, purge_removed

log = logging.getLogger(__name__)

GRACE = timedelta(days=14)
"""How long a workspace's data outlives its uninstalling."""


async def erase_expired(database: Database, retention_days: int | None) -> None:
    now = datetime.now(UTC)
    if purged := await database.write(purge_removed, now - GRACE):
        log.info("Erased the data of %d uninstalled workspaces.", purged)
    if retention_days:
        for channel in await database.read(channels_where):
            while await database.write(expire, channel, now - timedelta(days=retention_days)) == EXPIRY_BATCH:
                pass
    await database.scrub()
