"""Workspaces, and the state of installations in progress."""

from datetime import UTC, datetime
from typing import Any, NamedTuple

from sqlalchemy import Connection, delete, insert, select

from bot.store.database import put
from bot.store.directory import within
from bot.store.tables import install_states, workspaces


class Workspace(NamedTuple):
    workspace: str
    credentials: bytes | None = None
    removed_at: datetime | None = None
    heard_at: datetime | None = None
    position: str | None = None


def find_workspace(connection: Connection, platform: str, workspace: str, *, lock: bool = False) -> Workspace:
    query = select(*workspaces.c[Workspace._fields]).where(within(workspaces, platform, workspace))
    row = connection.execute(query.with_for_update() if lock else query).first()
    return Workspace(*row) if row else Workspace(workspace)


def note_workspace(connection: Connection, platform: str, workspace: str, /, **values: Any) -> None:
    put(connection, workspaces, [{"platform": platform, "workspace": workspace} | values])


def all_workspaces(connection: Connection) -> list[tuple[str, str]]:
    return [(row.platform, row.workspace) for row in connection.execute(select(workspaces))]


def installed(connection: Connection, platform: str) -> dict[str, bytes]:
    """Credentials by workspace."""
    rows = connection.execute(
        select(workspaces).filter_by(platform=platform).where(workspaces.c.credentials.is_not(None))
    )
    return {row.workspace: row.credentials for row in rows}


def add_install_state(connection: Connection, state: str, expires_at: datetime) -> None:
    connection.execute(delete(install_states).where(install_states.c.expires_at < datetime.now(UTC)))
    connection.execute(insert(install_states).values(state=state, expires_at=expires_at))


def use_install_state(connection: Connection, state: str) -> bool:
    valid = (
        delete(install_states).filter_by(state=state).where(install_states.c.expires_at > datetime.now(UTC))
    )
    return connection.execute(valid).rowcount > 0
