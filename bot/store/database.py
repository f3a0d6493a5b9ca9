"""Opens the database, brings its schema up to date, and hands out transactions."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Connection, Table, event, make_url
from sqlalchemy.dialects import sqlite
from sqlalchemy.exc import ArgumentError, DBAPIError
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, create_async_engine

from bot.errors import UnbraidError

_BUSY_SECONDS = 30


class Database:
    def __init__(self, engine: AsyncEngine) -> None:
        self._engine = engine
        self._writer = engine.execution_options(writes=True)
        # SQLite's own wait for its one write lock polls; this queue is prompt and fair.
        self._turn = asyncio.Lock()

    @asynccontextmanager
    async def reading(self) -> AsyncIterator[AsyncConnection]:
        async with self._engine.connect() as connection:
            yield connection

    @asynccontextmanager
    async def writing(self) -> AsyncIterator[AsyncConnection]:
        """A transaction that is on disk once the block has ended."""
        async with self._turn, self._writer.begin() as connection:
            yield connection


def upsert(table: Table) -> sqlite.Insert:
    """An INSERT that takes ON CONFLICT."""
    return sqlite.insert(table)


@cache
def replacing(table: Table) -> sqlite.Insert:
    """An INSERT that overwrites the row with the same primary key."""
    insert = upsert(table)
    return insert.on_conflict_do_update(table.primary_key, set_=insert.excluded)


@asynccontextmanager
async def open_database(url: str) -> AsyncIterator[Database]:
    path = _sqlite_file(url)
    engine = create_async_engine(
        URL.create("sqlite+aiosqlite", database=str(path)),
        connect_args={"timeout": _BUSY_SECONDS},
        # Errors would otherwise quote message text into the log.
        hide_parameters=True,
    )
    event.listen(engine.sync_engine, "connect", _configure)
    event.listen(engine.sync_engine, "begin", _begin)
    try:
        database = Database(engine)
        async with database.writing() as connection:
            await connection.run_sync(_migrate)
        yield database
    except DBAPIError as error:
        raise UnbraidError(f"The database {path} failed: {error.orig}.") from error
    finally:
        await engine.dispose()


def migration_config(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(files("bot.migrations")).replace("%", "%%"))
    return config


def _sqlite_file(url: str) -> Path:
    try:
        parsed = make_url(url)
    except (ArgumentError, ValueError):
        raise UnbraidError("UNBRAID_DATABASE_URL is not a URL such as sqlite:///unbraid.db.") from None
    if parsed.get_backend_name() != "sqlite" or parsed.database in (None, "", ":memory:"):
        raise UnbraidError("UNBRAID_DATABASE_URL must name an SQLite file, such as sqlite:///unbraid.db.")
    path = Path(parsed.database or "").expanduser()
    try:
        if not path.exists():
            # It will hold private chat, so only its owner may read it.
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            path.touch(0o600)
    except OSError as error:
        raise UnbraidError(f"Cannot create the database {path}: {error.strerror}.") from error
    return path


def _configure(connection: Any, _: object) -> None:
    # The driver's own transactions leave schema changes out; `_begin` starts them instead.
    connection.isolation_level = None
    cursor = connection.cursor()
    for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON", "secure_delete = ON"):
        cursor.execute(f"PRAGMA {pragma}")
    cursor.close()


def _begin(connection: Connection) -> None:
    # A plain BEGIN that later writes fails at once if another process wrote first.
    connection.exec_driver_sql(
        "BEGIN IMMEDIATE" if connection.get_execution_options().get("writes") else "BEGIN"
    )


def _migrate(connection: Connection) -> None:
    try:
        command.upgrade(migration_config(connection), "head")
    except CommandError as error:
        raise UnbraidError(
            f"The database was written by a newer Unbraid; upgrade to open it. {error}"
        ) from error
