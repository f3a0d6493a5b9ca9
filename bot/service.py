"""Puts the running bot together."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from aiohttp import web

from bot.digest.posting import Publisher
from bot.digest.scheduler import scheduled
from bot.errors import UnbraidError
from bot.events import Deleted, Posted
from bot.labeller import Labeller
from bot.models import LazyModel
from bot.settings import Settings
from bot.slack.adapter import SlackAdapter, check_transport
from bot.store.database import open_database
from bot.store.ingest import store_deletion, store_messages

# Above any real event: a message of 40,000 characters comes four times in an edit, escaped.
_MAX_REQUEST_BYTES = 4_000_000


async def serve(settings: Settings) -> None:
    """Runs until it is cancelled. Events are taken while the model is still loading."""
    check_transport(settings.slack)
    async with AsyncExitStack() as stack:
        database = await stack.enter_async_context(open_database(settings.database_url.get_secret_value()))
        labeller = Labeller(database, LazyModel(settings.model))
        slack = await SlackAdapter.sign_in(settings.slack, database)

        async def store(event: Posted | Deleted) -> None:
            async with database.writing() as connection:
                if isinstance(event, Deleted):
                    await store_deletion(connection, event)
                else:
                    await store_messages(connection, [event])
            labeller.wake()

        server = web.Application(client_max_size=_MAX_REQUEST_BYTES)
        server.router.add_get("/healthz", _healthy)
        await stack.enter_async_context(slack.listening(store, server))
        await stack.enter_async_context(_serving(server, settings.host, settings.port))
        stack.enter_context(scheduled(Publisher(database, labeller, slack.destination), settings.digest))
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(labeller.run())
                tasks.create_task(slack.names.run())
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None


async def _healthy(_: web.Request) -> web.Response:
    return web.Response(text="ok")


@asynccontextmanager
async def _serving(server: web.Application, host: str, port: int) -> AsyncIterator[None]:
    runner = web.AppRunner(server, access_log=None)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            raise UnbraidError(f"Cannot listen on {host}:{port} (UNBRAID_PORT): {error.strerror}.") from error
        yield
    finally:
        await runner.cleanup()
