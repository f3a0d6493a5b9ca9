"""Channels."""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime, time
from enum import StrEnum
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Table, and_, bindparam, func, or_, select, update

from bot.errors import UnbraidError
from bot.events import ChannelKey, is_called
from bot.store.database import add_new
from bot.store.tables import channels, workspaces
from bot.wording import no_such_channel


class Standing(StrEnum):
    """The bot's, in a channel. One that is only known from an import has none."""

    JOINED = "joined"
    ARCHIVED = "archived"
    ENCRYPTED = "encrypted"
    LEFT = "left"


READABLE = (Standing.JOINED, Standing.ARCHIVED)


class Audience(StrEnum):
    PUBLIC = "public"
    PRIVATE = "private"
    SHARED = "shared"
    """With another organisation."""


class Channel(NamedTuple):
    id: int
    key: ChannelKey
    name: str | None
    url: str | None
    """Its workspace's."""
    standing: str | None
    audience: str | None
    creator: str | None
    admitted_by: str | None
    members_checked_at: datetime | None
    notice_due: str | None
    forgotten_at: datetime | None
    digest_on: bool | None
    digest_time: time | None
    digest_zone: str | None
    digest_days: str | None
    scheduled_until: datetime | None

    def is_called(self, name: str) -> bool:
        return is_called(self.key, self.name, name)


def within(table: Table, platform: Any, workspace: Any) -> ColumnElement[bool]:
    return and_(table.c.platform == platform, table.c.workspace == workspace)


CHANNELS = (
    select(*channels.c["id", "platform", "workspace", "external_id", "name"], workspaces.c.url)
    .add_columns(*channels.c[Channel._fields[4:]])
    .outerjoin_from(channels, workspaces, within(workspaces, channels.c.platform, channels.c.workspace))
    .order_by(channels.c.id)
)
_ONE = CHANNELS.where(
    channels.c.id
    == func.coalesce(
        *(
            select(channels.c.id)
            .where(within(channels, bindparam("platform"), bindparam("workspace")), column == bindparam("id"))
            .limit(1)
            .correlate(None)
            .scalar_subquery()
            for column in (channels.c.external_id, channels.c.former_id)
        )
    )
)
_ONE_LOCKED = _ONE.with_for_update(of=channels, key_share=True)


def ensure_channel(connection: Connection, key: ChannelKey, name: str | None = None) -> Channel:
    """Also locks it, so that the writers of one channel take turns on PostgreSQL as they do on SQLite."""
    row = connection.execute(_ONE_LOCKED, key._asdict()).first()
    if row is None:
        place = {"platform": key.platform, "workspace": key.workspace, "external_id": key.id}
        add_new(connection, channels, [place | {"name": name, "scheduled_until": datetime.now(UTC)}])
        row = connection.execute(_ONE_LOCKED, key._asdict()).one()
    channel = channel_of(row)
    if name and not channel.name:
        channel = change_channel(connection, channel, name=name)
    return channel


def change_channel(connection: Connection, channel: Channel, /, **values: Any) -> Channel:
    connection.execute(update(channels).filter_by(id=channel.id).values(values))
    return channel._replace(**values)


def ask_for_notice(connection: Connection, key: ChannelKey, notice: str) -> None:
    unsaid = update(channels).where(channels.c.notice_given.is_distinct_from(notice))
    connection.execute(unsaid.filter_by(id=ensure_channel(connection, key).id).values(notice_due=notice))


def take_notice(connection: Connection, channel: Channel) -> bool:
    """False if another process is posting it."""
    due = update(channels).filter_by(id=channel.id).where(channels.c.notice_due.is_not(None))
    return connection.execute(due.values(notice_given=channels.c.notice_due, notice_due=None)).rowcount > 0


def find_channel(connection: Connection, key: ChannelKey) -> Channel | None:
    row = connection.execute(_ONE, key._asdict()).first()
    return channel_of(row) if row else None


def channels_where(connection: Connection, *conditions: ColumnElement[bool]) -> list[Channel]:
    return [channel_of(row) for row in connection.execute(CHANNELS.where(*conditions))]


def among(channels: list[Channel], wanted: Sequence[str]) -> list[Channel]:
    """Those whose id or name is wanted; all of them if none is."""
    for asked in wanted:
        if not any(channel.is_called(asked) for channel in channels):
            raise UnbraidError(
                no_such_channel(asked, [channel.name or channel.key.id for channel in channels])
            )
    return [channel for channel in channels if not wanted or any(map(channel.is_called, wanted))]


def channels_of(connection: Connection, platform: str, names: Collection[str]) -> list[Channel]:
    """Those of the named workspaces."""
    return channels_where(connection, channels.c.platform == platform, channels.c.workspace.in_(names))


def channels_with_ids(connection: Connection, ids: Collection[int]) -> list[Channel]:
    return channels_where(connection, channels.c.id.in_(ids))


def workspaces_in(connection: Connection, platform: str, channel: str) -> list[str]:
    """Those in which the bot has joined a channel with this id. A shared channel can have several."""
    joined = select(channels.c.workspace).filter_by(platform=platform, external_id=channel)
    return list(connection.scalars(joined.filter_by(standing=Standing.JOINED)))


def home_of(connection: Connection, guessed: ChannelKey) -> ChannelKey:
    """An export can only guess its workspace, so it merges with the channel that the bot reads."""
    connected = workspaces_in(connection, guessed.platform, guessed.id)
    return ChannelKey(
        guessed.platform, connected[0] if len(connected) == 1 else guessed.workspace, guessed.id
    )


def channels_to_tend(connection: Connection, platform: str, workspace: str) -> list[Channel]:
    """Those with a notice to post, or with facts to look up."""
    unchecked = channels.c.standing.in_(READABLE) & channels.c.members_checked_at.is_(None)
    due = or_(channels.c.notice_due.is_not(None), channels.c.audience.is_(None), unchecked)
    return channels_where(connection, within(channels, platform, workspace), due)


def channel_of(row: Any) -> Channel:
    return Channel(row[0], ChannelKey(*row[1:4]), *row[4:])
