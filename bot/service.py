"""Puts the running bot together."""

import asyncio
import logging
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from datetime import UTC, datetime

from aiohttp import web

from bot.adapters import Adapter, Core, adapters_for
from bot.errors import UnbraidError
from bot.housekeeping import GRACE
from bot.jobs import scheduled_jobs
from bot.logs import log_failure
from bot.monitoring import Monitor
from bot.settings import Settings
from bot.store.database import open_database
from bot.store.erasure import purge_removed

log = logging.getLogger(__name__)

# Above any real event: a message of 40,000 characters comes four times in an edit, escaped.
_MAX_REQUEST_BYTES = 4_000_000
_START_SECONDS = 30
# Storing an event waits dozens of times for the labeller to let go of the interpreter, by default 5 ms each.
_SWITCH_SECONDS = 0.0005


async def serve(settings: Settings) -> None:
    """Runs until it is cancelled. Events are taken while the model is still loading."""
    sys.setswitchinterval(_SWITCH_SECONDS)
    async with AsyncExitStack() as stack:
        core = Core.of(settings, stack.enter_context(open_database(settings.database_url.get_secret_value())))
        # Before signing in, which an uninstalled app can no longer do.
        await core.database.write(purge_removed, datetime.now(UTC) - GRACE)
        adapters = adapters_for(core) if settings.roles != ["label"] else []
        listeners = adapters if "ingest" in settings.roles else []
        server, monitor = (
            web.Application(client_max_size=_MAX_REQUEST_BYTES),
            Monitor(core.database, settings),
        )
        monitor.add_routes(server)
        for adapter in adapters:
            await stack.enter_async_context(aclosing(adapter))
            if listeners:
                adapter.add_routes(server)
            await adapter.sign_in()
        await stack.enter_async_context(_serving(server, settings.host, settings.port))
        try:
            async with asyncio.TaskGroup() as tasks:
                if "label" in settings.roles:
                    tasks.create_task(core.labeller.run())
                await _start_listening(tasks, listeners)
                monitor.ready = True
                log.info("Ready, with the roles %s.", ", ".join(settings.roles))
                async with (
                    scheduled_jobs(core, adapters) if "schedule" in settings.roles else AsyncExitStack()
                ):
                    await asyncio.Event().wait()
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None


async def _start_listening(tasks: asyncio.TaskGroup, adapters: Sequence[Adapter]) -> None:
    """Returns once all listen, or once one does and the others are slow to. One that fails stops alone."""
    running, ready, changed = list(adapters), [], asyncio.Event()

    async def listen(adapter: Adapter) -> None:
        def on_ready() -> None:
            ready.append(adapter)
            changed.set()

        try:
            await adapter.listen(on_ready)
        except UnbraidError as error:
            running.remove(adapter)
            if not running:
                raise
            log_failure(log, f"Stopped listening to {adapter.destination.platform.title()}", error)
            changed.set()

    for adapter in adapters:
        tasks.create_task(listen(adapter))
    while any(adapter not in ready for adapter in running):
        changed.clear()
        try:
            await asyncio.wait_for(changed.wait(), _START_SECONDS if ready else None)
        except TimeoutError:
            return


@asynccontextmanager
async def _serving(server: web.Application, host: str, port: int) -> AsyncIterator[None]:
    runner = web.AppRunner(server, access_log=None, shutdown_timeout=10)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            raise UnbraidError(f"Cannot listen on {host}:{port} (UNBRAID_PORT): {error.strerror}.") from error
        yield
    finally:
        await runner.cleanup()
