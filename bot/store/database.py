"""Opens the database, brings its schema up to date, and hands out transactions.

Queries are plain functions of a connection. Async code runs a whole transaction in one trip to a thread.
"""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from importlib import import_module
from threading import Lock
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

from sqlalchemy import Connection, Engine, Table
from sqlalchemy.exc import DBAPIError

from bot.errors import UnbraidError
from bot.store import engines
from bot.store.schema import migrate

if TYPE_CHECKING:
    from sqlalchemy.dialects.sqlite import Insert

_THREADS = 6

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class Database:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._writer = engine.execution_options(writes=True)
        self._hasty_writer = self._writer.execution_options(durable=False)
        # SQLite's own wait for its one write lock polls; this one is prompt.
        self._turn = Lock() if engine.name == "sqlite" else nullcontext()
        # Apart, so that writers who wait for a lock never keep readers waiting.
        self._readers, self._writers = ThreadPoolExecutor(_THREADS), ThreadPoolExecutor(_THREADS)

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with self.engine.connect() as connection:
            yield connection

    @contextmanager
    def writing(self, *, durable: bool = True) -> Iterator[Connection]:
        """A transaction that is on disk once the block has ended.

        One that can be worked out again need not be `durable`: a power cut may then undo it, as a whole.
        """
        with self._turn, (self._writer if durable else self._hasty_writer).begin() as connection:
            yield connection

    async def read(
        self,
        query: Callable[Concatenate[Connection, _Arguments], _Result],
        *arguments: _Arguments.args,
        **named: _Arguments.kwargs,
    ) -> _Result:
        return await _in_thread(self._readers, self.reading, lambda each: query(each, *arguments, **named))

    async def write(
        self,
        change: Callable[Concatenate[Connection, _Arguments], _Result],
        *arguments: _Arguments.args,
        **named: _Arguments.kwargs,
    ) -> _Result:
        return await _in_thread(self._writers, self.writing, lambda each: change(each, *arguments, **named))

    async def scrub(self) -> None:
        """Clear erased text out of SQLite's log. A long reader can put that off until the next call."""

        def run() -> None:
            with self._turn:
                engines.empty_log(self.engine)

        await asyncio.wrap_future(self._writers.submit(run))

    def close(self) -> None:
        for threads in (self._readers, self._writers):
            threads.shutdown(cancel_futures=True)
        self.engine.dispose()


def _in_thread(
    threads: ThreadPoolExecutor,
    transaction: Callable[[], AbstractContextManager[Connection]],
    work: Callable[[Connection], _Result],
) -> asyncio.Future[_Result]:
    def run() -> _Result:
        with transaction() as connection:
            return work(connection)

    return asyncio.wrap_future(threads.submit(run))


@contextmanager
def open_database(url: str) -> Iterator[Database]:
    database = Database(engines.create(url))
    try:
        migrate(database.engine)
        yield database
    except DBAPIError as error:
        raise UnbraidError(f"The database {database.engine.url.database} failed: {cause(error)}.") from error
    finally:
        database.close()


def cause(error: DBAPIError) -> str:
    """The first line only: PostgreSQL's further details quote the row."""
    return str(error.orig).partition("\n")[0]


def upsert(connection: Connection, table: Table) -> "Insert":
    """An INSERT that takes ON CONFLICT, which both dialects spell alike."""
    return _insert(connection.dialect.name, table)


def add_new(connection: Connection, table: Table, rows: Iterable[Mapping[str, Any]]) -> None:
    if listed := list(rows):
        connection.execute(adding(connection.dialect.name, table), listed)


def put(
    connection: Connection, table: Table, rows: Iterable[Mapping[str, Any]], *, if_newer: str | None = None
) -> None:
    """Insert the rows, or overwrite the given columns of those with the same primary key."""
    if listed := list(rows):
        connection.execute(overwriting(connection.dialect.name, table, tuple(listed[0]), if_newer), listed)


@cache
def adding(dialect: str, table: Table) -> "Insert":
    return _insert(dialect, table).on_conflict_do_nothing()


def _insert(dialect: str, table: Table) -> "Insert":
    insert: Insert = import_module(f"sqlalchemy.dialects.{dialect}").insert(table)
    return insert


@cache
def overwriting(
    dialect: str, table: Table, columns: tuple[str, ...], if_newer: str | None = None
) -> "Insert":
    insert = _insert(dialect, table)
    return insert.on_conflict_do_update(
        table.primary_key,
        set_={name: insert.excluded[name] for name in columns if name not in table.primary_key.columns},
        where=table.c[if_newer] < insert.excluded[if_newer] if if_newer else None,
    )
