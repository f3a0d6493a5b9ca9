"""Checks the whole set-up, and says how to mend what is wrong."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import NamedTuple

import aiohttp

from bot.conversations.written import ENDPOINT_ERRORS, Writer
from bot.errors import UnbraidError
from bot.models import load_model
from bot.settings import Settings
from bot.store.database import Database, open_database
from bot.store.labelling import unlabelled
from bot.wording import counted
from disentangle import Message, ModelError

_STUCK = timedelta(minutes=10)


class Level(StrEnum):
    OK = "ok"
    WARNING = "warn"
    FAIL = "FAIL"


class Finding(NamedTuple):
    level: Level
    text: str


async def examine(settings: Settings, tell: Callable[[str, Finding], None]) -> None:
    """One part's failure does not stop the checks of the others."""

    async def check(part: str, findings: AsyncIterator[Finding]) -> None:
        try:
            async for finding in findings:
                tell(part, finding)
        except (UnbraidError, ModelError) as error:
            tell(part, Finding(Level.FAIL, str(error)))

    with ExitStack() as stack:
        database = None
        try:
            database = stack.enter_context(open_database(settings.database_url.get_secret_value()))
            await check("Database", _check_database(database))
        except UnbraidError as error:
            tell("Database", Finding(Level.FAIL, f"{error} Check UNBRAID_DATABASE_URL."))
        await check("Model", _check_model(settings))
        if settings.slack.configured:
            from bot.slack.checks import check_slack

            await check("Slack", check_slack(settings.slack, database))
        if settings.matrix.configured:
            from bot.matrix.checks import check_matrix

            await check("Matrix", check_matrix(settings.matrix))
        if not (settings.slack.configured or settings.matrix.configured):
            hint = "Set SLACK_BOT_TOKEN and SLACK_APP_TOKEN, or MATRIX_HOMESERVER and MATRIX_ACCESS_TOKEN."
            tell(
                "Chat",
                Finding(Level.FAIL if settings.roles != ["label"] else Level.OK, f"none is set up. {hint}"),
            )
        if settings.summary.url:
            await check("Summaries", _check_summaries(settings))


async def _check_database(database: Database) -> AsyncIterator[Finding]:
    waiting, since = await database.write(unlabelled)
    yield Finding(Level.OK, f"{database.engine.name}, {database.engine.url.database}, is up to date")
    if since and datetime.now(UTC) - since > _STUCK:
        yield Finding(Level.WARNING, f"{counted(waiting, 'message')} await labels. Start `unbraid run`.")


async def _check_model(settings: Settings) -> AsyncIterator[Finding]:
    model = await asyncio.to_thread(load_model, settings.model)
    model.stream().add(Message("1", "doctor", "Does this work?", datetime.now(UTC)))
    yield Finding(Level.OK, f"version {model.version} labels messages on the device {model.device}")


async def _check_summaries(settings: Settings) -> AsyncIterator[Finding]:
    try:
        await Writer(settings.summary, None).ask("Ada: Does this work?\nBo: It does.")
    except ENDPOINT_ERRORS as error:
        cause = error.status if isinstance(error, aiohttp.ClientResponseError) else type(error).__name__
        yield Finding(Level.FAIL, f"the endpoint failed ({cause}). Check summary.url, .model and .api_key.")
    else:
        yield Finding(Level.OK, "the endpoint answers")
