"""Channels and people."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Table, and_, select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from bot.events import ChannelKey
from bot.store.database import upsert
from bot.store.tables import channels, people

_IDS_A_QUERY = 5000


class Channel(NamedTuple):
    id: int
    key: ChannelKey
    name: str | None


async def ensure_channel(connection: AsyncConnection, key: ChannelKey, name: str | None = None) -> Channel:
    channel = await find_channel(connection, key)
    if channel and (channel.name or not name):
        return channel
    insert = upsert(channels).values(
        platform=key.platform, workspace=key.workspace, external_id=key.id, name=name
    )
    named = insert.on_conflict_do_update(["platform", "workspace", "external_id"], set_={"name": name})
    return Channel((await connection.execute(named.returning(channels.c.id))).scalar_one(), key, name)


async def find_channel(connection: AsyncConnection, key: ChannelKey) -> Channel | None:
    here = _in(channels, key.platform, key.workspace)
    return next(iter(await _channels(connection, here, channels.c.external_id == key.id)), None)


async def all_channels(connection: AsyncConnection) -> list[Channel]:
    return await _channels(connection)


async def channels_of(connection: AsyncConnection, platform: str, workspace: str) -> list[Channel]:
    return await _channels(connection, _in(channels, platform, workspace))


async def channels_with_ids(connection: AsyncConnection, ids: Collection[int]) -> list[Channel]:
    return await _channels(connection, channels.c.id.in_(ids))


async def note_people(
    connection: AsyncConnection, channel: ChannelKey, names: Mapping[str, str | None]
) -> None:
    """A name that is already known stays: the one given here may come from an old message."""
    insert = upsert(people)
    place = {"platform": channel.platform, "workspace": channel.workspace}
    await connection.execute(
        insert.on_conflict_do_update(
            people.primary_key, set_={"name": insert.excluded.name}, where=people.c.name.is_(None)
        ),
        [place | {"external_id": user, "name": name} for user, name in names.items()],
    )


async def rename(
    connection: AsyncConnection, table: Table, platform: str, workspace: str, key: str, name: str
) -> None:
    """Name one of the `people` or `channels`, if it is known."""
    named = update(table).where(_in(table, platform, workspace), table.c.external_id == key)
    await connection.execute(named.values(name=name))


async def unnamed(connection: AsyncConnection, table: Table, platform: str, workspace: str) -> list[str]:
    """The ids of the `people` or `channels` whose names are still to be looked up."""
    query = select(table.c.external_id).where(_in(table, platform, workspace), table.c.name.is_(None))
    return list(await connection.scalars(query))


async def names_of(
    connection: AsyncConnection, channel: ChannelKey, users: Collection[str]
) -> dict[str, str]:
    named = select(people.c.external_id, people.c.name).where(
        _in(people, channel.platform, channel.workspace), people.c.name.is_not(None)
    )
    if len(users) <= _IDS_A_QUERY:
        named = named.where(people.c.external_id.in_(users))
    return {row.external_id: row.name for row in await connection.execute(named)}


def _in(table: Table, platform: str, workspace: str) -> ColumnElement[bool]:
    return and_(table.c.platform == platform, table.c.workspace == workspace)


async def _channels(connection: AsyncConnection, *conditions: ColumnElement[Any]) -> list[Channel]:
    rows = await connection.execute(select(channels).where(*conditions).order_by(channels.c.id))
    return [
        Channel(row.id, ChannelKey(row.platform, row.workspace, row.external_id), row.name) for row in rows
    ]
