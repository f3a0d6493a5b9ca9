"""Looks up the names of people and channels, away from the path that acknowledges events."""

import asyncio
import logging

from slack_sdk.web.async_client import AsyncWebClient
from sqlalchemy import Table

from bot.events import storable
from bot.logs import log_failure
from bot.slack.client import SlackError, calling_slack
from bot.slack.translate import PLATFORM, display_name
from bot.store import directory, tables
from bot.store.database import Database

log = logging.getLogger(__name__)

_UNKNOWABLE = ("user_not_found", "user_not_visible", "channel_not_found")
_RETRY_SECONDS = 30


class Names:
    def __init__(self, database: Database, client: AsyncWebClient, workspace: str) -> None:
        self._database, self._client, self._workspace = database, client, workspace
        self._arrival = asyncio.Event()

    def wake(self) -> None:
        self._arrival.set()

    async def run(self) -> None:
        while True:
            self._arrival.clear()
            await (self._arrival.wait() if await self.fill() else asyncio.sleep(_RETRY_SECONDS))

    async def fill(self) -> bool:
        """Name everyone who has no name yet. False if that failed; until then, ids stand in."""
        try:
            for table in (tables.people, tables.channels):
                async with self._database.reading() as connection:
                    keys = await directory.unnamed(connection, table, PLATFORM, self._workspace)
                for key in keys:
                    await self.rename(table, key, await self._look_up(table, key))
        except Exception as error:
            log_failure(log, "Could not look up names", error)
            return False
        return True

    async def rename(self, table: Table, key: str, name: str) -> None:
        async with self._database.writing() as connection:
            await directory.rename(connection, table, PLATFORM, self._workspace, key, name)

    async def _look_up(self, table: Table, key: str) -> str:
        try:
            if table is tables.people:
                with calling_slack("the look-up of a user"):
                    return display_name((await self._client.users_info(user=key))["user"])
            with calling_slack("the look-up of a channel"):
                found = await self._client.conversations_info(channel=key)
            return storable(found["channel"].get("name") or key)
        except SlackError as error:
            if error.code in _UNKNOWABLE:
                return key
            raise
