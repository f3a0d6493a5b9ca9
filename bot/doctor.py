"""Checks the whole set-up, and says how to mend what is wrong."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

import aiohttp
from sqlalchemy import Connection

from bot.conversations.written import ENDPOINT_ERRORS, Writer
from bot.errors import UnbraidError
from bot.models import check_general, load_models
from bot.settings import Settings
from bot.store.database import Database, open_database
from bot.store.directory import channels_where
from bot.store.erasure import last_erasure
from bot.store.labelling import unlabelled
from bot.tuning.provenance import Provenance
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
        await check("Model", _check_models(settings, database))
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


async def _check_models(settings: Settings, database: Database | None) -> AsyncIterator[Finding]:
    check_general(settings.model)
    models = await asyncio.to_thread(load_models, settings.model)
    for model in models:
        model.stream().add(Message("1", "doctor", "Does this work?", datetime.now(UTC)))
    yield Finding(
        Level.OK, f"version {models.general.version} labels messages on the device {models.general.device}"
    )
    for workspace, folder in settings.model.workspaces.items():
        yield Finding(Level.OK, f"version {models.tuned[workspace.lower()].version} serves {workspace}")
        if database and (doubt := await database.read(doubt_about, workspace, folder)):
            yield Finding(Level.WARNING, doubt)


def doubt_about(connection: Connection, workspace: str, folder: Path) -> str | None:
    own = [
        each for each in channels_where(connection) if each.key.workspace_name.lower() == workspace.lower()
    ]
    if not own:
        return (
            f"the store has no workspace {workspace}. Check model.workspaces; if it is gone, delete {folder}."
        )
    tuning = Provenance.read(folder)
    if tuning and (erased := last_erasure(connection, own, tuning.learned_until)) and erased > tuning.read_at:
        return (
            f"the model in {folder} predates an erasure on {erased:%Y-%m-%d}, and may have learned from what "
            "was erased. Run `unbraid adapt` again, or remove it from model.workspaces and delete it."
        )
    return None


async def _check_summaries(settings: Settings) -> AsyncIterator[Finding]:
    try:
        await Writer(settings.summary, None).ask("Ada: Does this work?\nBo: It does.")
    except ENDPOINT_ERRORS as error:
        cause = error.status if isinstance(error, aiohttp.ClientResponseError) else type(error).__name__
        yield Finding(Level.FAIL, f"the endpoint failed ({cause}). Check summary.url, .model and .api_key.")
    else:
        yield Finding(Level.OK, "the endpoint answers")
