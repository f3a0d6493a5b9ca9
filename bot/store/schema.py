"""Brings a database's schema up to date."""

from importlib.resources import files
from typing import TYPE_CHECKING

from sqlalchemy import Connection, Engine, inspect, text

from bot.errors import UnbraidError
from bot.store.engines import Duty, wait_for_duty

if TYPE_CHECKING:
    from alembic.config import Config

REVISION = "0003"
"""The newest migration. Knowing it saves importing Alembic on most starts."""


def migrate(engine: Engine) -> None:
    with engine.connect() as connection:
        if _revision(connection) == REVISION:
            return
    from alembic import command
    from alembic.util import CommandError

    with engine.execution_options(writes=True).begin() as connection:
        wait_for_duty(connection, Duty.MIGRATING)
        try:
            command.upgrade(migration_config(connection), "head")
        except CommandError as error:
            raise UnbraidError(
                f"The database was written by a newer Unbraid; upgrade to open it. {error}"
            ) from error


def migration_config(connection: Connection) -> "Config":
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(files("bot.migrations")).replace("%", "%%"))
    return config


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    return connection.scalar(text("SELECT version_num FROM alembic_version"))  # type: ignore[no-any-return]
