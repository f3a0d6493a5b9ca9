"""What differs between SQLite and PostgreSQL."""

import sqlite3
from collections.abc import Container
from contextlib import closing
from enum import IntEnum
from pathlib import Path
from typing import Any

from sqlalchemy import (
    URL,
    ColumnElement,
    Connection,
    Engine,
    create_engine,
    event,
    func,
    make_url,
    select,
    true,
)
from sqlalchemy.exc import ArgumentError, DBAPIError

from bot.errors import UnbraidError

_BUSY_MILLISECONDS = 30_000
_SCRUB_MILLISECONDS = 250
_EXAMPLES = "sqlite:///unbraid.db or postgresql://user@host/unbraid"


class Duty(IntEnum):
    """Work that one process at a time should do."""

    MIGRATING = 0x756E6200
    LABELLING = 0x756E6201


def create(url: str) -> Engine:
    try:
        parsed = make_url(url)
    except (ArgumentError, ValueError):
        raise UnbraidError(f"UNBRAID_DATABASE_URL is not a URL such as {_EXAMPLES}.") from None
    if parsed.get_backend_name() in ("postgresql", "postgres"):
        return _postgresql(parsed)
    if parsed.get_backend_name() != "sqlite" or parsed.database in (None, "", ":memory:"):
        raise UnbraidError(f"UNBRAID_DATABASE_URL must name a database, such as {_EXAMPLES}.")
    return _sqlite(Path(parsed.database or "").expanduser())


class Leases:
    """Numbered pieces of a duty. PostgreSQL lets go of a process's leases when its connection ends.

    SQLite has none, and grants every request.
    """

    def __init__(self, engine: Engine, duty: Duty) -> None:
        self._engine, self._duty = engine, duty
        self._connection: Connection | None = None
        self._held: set[int] = set()

    def take(self, number: int) -> bool:
        if self._engine.name != "sqlite" and number not in self._held:
            if not self._ask(func.pg_try_advisory_lock(self._duty.value, number)):
                return False
            self._held.add(number)
        return True

    def keep_only(self, numbers: Container[int]) -> None:
        """Also notices whether the connection, and with it every lease, has been lost."""
        if self._held:
            self._ask(true())
        for number in [held for held in self._held if held not in numbers]:
            self._ask(func.pg_advisory_unlock(self._duty.value, number))
            self._held.remove(number)

    def close(self) -> None:
        if self._connection:
            # Back in the pool, it would keep its locks.
            self._connection.invalidate()
            self._connection.close()
        self._connection, self._held = None, set()

    def _ask(self, question: ColumnElement[Any]) -> bool:
        try:
            self._connection = self._connection or self._engine.connect().execution_options(
                isolation_level="AUTOCOMMIT"
            )
            return bool(self._connection.scalar(select(question)))
        except DBAPIError:
            self.close()
            raise


def wait_for_duty(connection: Connection, duty: Duty) -> None:
    """Until the transaction ends. On SQLite a writer is alone anyway."""
    if connection.dialect.name != "sqlite":
        connection.execute(select(func.pg_advisory_xact_lock(duty.value, 0)))


def empty_log(engine: Engine) -> None:
    if engine.name != "sqlite":
        return
    with closing(engine.raw_connection()) as connection, closing(connection.cursor()) as cursor:
        cursor.execute(f"PRAGMA busy_timeout = {_SCRUB_MILLISECONDS}")
        try:
            cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        finally:
            cursor.execute(f"PRAGMA busy_timeout = {_BUSY_MILLISECONDS}")


def back_up(engine: Engine, path: Path) -> None:
    if engine.name != "sqlite":
        raise UnbraidError("This store is PostgreSQL. Back it up with pg_dump.")
    path.touch(0o600, exist_ok=False)
    try:
        with closing(engine.raw_connection()) as connection, closing(connection.cursor()) as cursor:
            cursor.execute("VACUUM INTO ?", [str(path)])
    except sqlite3.Error as error:
        path.unlink()
        raise UnbraidError(f"Cannot write {path}: {error}.") from error


def _engine(url: URL, **options: Any) -> Engine:
    # Errors would otherwise quote message text into the log.
    return create_engine(url, hide_parameters=True, pool_size=8, max_overflow=16, **options)


def _postgresql(url: URL) -> Engine:
    url = url.set(drivername="postgresql+psycopg", query={"connect_timeout": "10", **url.query})
    return _engine(url, pool_pre_ping=True)


def _sqlite(path: Path) -> Engine:
    try:
        if not path.exists():
            # It will hold private chat, so only its owner may read it.
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            path.touch(0o600)
    except OSError as error:
        raise UnbraidError(f"Cannot create the database {path}: {error.strerror}.") from error
    engine = _engine(
        URL.create("sqlite", database=str(path)), connect_args={"timeout": _BUSY_MILLISECONDS / 1000}
    )
    event.listen(engine, "connect", _configure)
    event.listen(engine, "begin", _begin)
    return engine


def _configure(connection: Any, _: object) -> None:
    # The driver's own transactions leave schema changes out; `_begin` starts them instead.
    connection.isolation_level = None
    for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON", "secure_delete = ON"):
        connection.execute(f"PRAGMA {pragma}")


def _begin(connection: Connection) -> None:
    options = connection.get_execution_options()
    if not options.get("writes"):
        connection.exec_driver_sql("BEGIN")
        return
    if connection.info.get("durable", True) != (durable := options.get("durable", True)):
        connection.exec_driver_sql(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
        connection.info["durable"] = durable
    # A plain BEGIN that later writes fails at once if another process wrote first.
    connection.exec_driver_sql("BEGIN IMMEDIATE")
