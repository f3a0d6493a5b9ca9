"""People's names, their choice to opt out, and which channels they are in."""

from collections.abc import Collection, Mapping
from datetime import UTC, datetime

from sqlalchemy import Connection, Text, bindparam, exists, or_, select, update

from bot.events import ChannelKey
from bot.store.database import put, upsert
from bot.store.directory import (
    READABLE,
    Audience,
    Channel,
    change_channel,
    channels_where,
    ensure_channel,
    within,
)
from bot.store.tables import channels, members, opt_outs, people

_IDS_A_QUERY = 5000
_OPTED_OUT = (
    select(opt_outs.c.external_id, opt_outs.c.undone_at)
    .where(
        opt_outs.c.platform == bindparam("platform"),
        or_(
            opt_outs.c.workspace == bindparam("workspace"),
            # An import that names no workspace may be from any; a shared channel is also the other side's.
            bindparam("workspace", type_=Text) == "",
            exists().where(
                within(channels, opt_outs.c.platform, opt_outs.c.workspace),
                channels.c.external_id == bindparam("id"),
                channels.c.audience == Audience.SHARED,
            ),
        ),
    )
    .order_by(opt_outs.c.undone_at.nulls_last())
)
_KNOWN = select(people.c.external_id, people.c.name).where(
    within(people, bindparam("platform"), bindparam("workspace"))
)
_KNOWN_AMONG = _KNOWN.where(people.c.external_id.in_(bindparam("users", expanding=True)))


def note_people(connection: Connection, channel: ChannelKey, names: Mapping[str, str | None]) -> None:
    """A name that is already known stays: the one given here may come from an old message."""
    known = names_of(connection, channel, names)
    place = {"platform": channel.platform, "workspace": channel.workspace}
    # Sorted, so that two writers lock rows in the same order.
    if rows := [
        place | {"external_id": user, "name": name}
        for user, name in sorted(names.items())
        if user not in known or (name and not known[user])
    ]:
        insert = upsert(connection, people)
        unnamed_yet = people.c.name.is_(None)
        connection.execute(
            insert.on_conflict_do_update(
                people.primary_key, set_={"name": insert.excluded.name}, where=unnamed_yet
            ),
            rows,
        )


def rename_person(connection: Connection, platform: str, workspace: str, user: str, name: str | None) -> None:
    """Only someone who is already known. None has the name looked up again."""
    known = update(people).where(within(people, platform, workspace), people.c.external_id == user)
    connection.execute(known.values(name=name))


def unnamed_people(connection: Connection, platform: str, workspace: str, limit: int) -> list[str]:
    query = select(people.c.external_id).where(within(people, platform, workspace), people.c.name.is_(None))
    return list(connection.scalars(query.limit(limit)))


def names_of(connection: Connection, channel: ChannelKey, users: Collection[str]) -> dict[str, str | None]:
    query = _KNOWN_AMONG if len(users) <= _IDS_A_QUERY else _KNOWN
    rows = connection.execute(query, channel._asdict() | {"users": list(users)})
    return {row.external_id: row.name for row in rows}


def people_called(connection: Connection, platform: str, workspace: str, asked: str) -> list[str]:
    """By id, or else by name."""
    known = {
        row.external_id: row.name or ""
        for row in connection.execute(_KNOWN, {"platform": platform, "workspace": workspace})
    }
    if asked in known or asked in opted_out(connection, ChannelKey(platform, workspace, "")):
        return [asked]
    return [
        user
        for user, name in known.items()
        if asked.removeprefix("@").casefold() in (name.casefold(), user.casefold())
    ]


def opted_out(connection: Connection, channel: ChannelKey) -> dict[str, datetime | None]:
    """Each with the time that they undid it, if they have."""
    return {row.external_id: row.undone_at for row in connection.execute(_OPTED_OUT, channel._asdict())}


def everyone_opted_out(connection: Connection) -> dict[str, datetime | None]:
    """The same, in any workspace."""
    rows = connection.execute(select(opt_outs).order_by(opt_outs.c.undone_at.nulls_last()))
    return {row.external_id: row.undone_at for row in rows}


def may_keep(opted_out: Mapping[str, datetime | None], user: str, time: datetime) -> bool:
    if user not in opted_out:
        return True
    undone_at = opted_out[user]
    return undone_at is not None and time > undone_at


def opt_in(connection: Connection, platform: str, workspace: str, user: str) -> bool:
    """False if they had not opted out."""
    theirs = (
        update(opt_outs)
        .where(within(opt_outs, platform, workspace))
        .filter_by(external_id=user, undone_at=None)
    )
    return connection.execute(theirs.values(undone_at=datetime.now(UTC))).rowcount > 0


def note_member(connection: Connection, key: ChannelKey, user: str, time: datetime, *, present: bool) -> None:
    channel = ensure_channel(connection, key)
    # A list of members that is newer than a join has the last word.
    if not (present and channel.members_checked_at and time < channel.members_checked_at):
        row = {"channel_id": channel.id, "person": user, "present": present, "changed_at": time}
        put(connection, members, [row], if_newer="changed_at")


def replace_members(
    connection: Connection, key: ChannelKey, users: Collection[str], asked_at: datetime
) -> None:
    """Joins and leaves since `asked_at` outrank this list."""
    channel = ensure_channel(connection, key)
    before = update(members).where(members.c.channel_id == channel.id, members.c.changed_at < asked_at)
    shared = {"channel_id": channel.id, "present": True, "changed_at": asked_at}
    put(connection, members, [shared | {"person": user} for user in users], if_newer="changed_at")
    connection.execute(before.values(present=False, changed_at=asked_at))
    change_channel(connection, channel, members_checked_at=asked_at)


def doubt_members(connection: Connection, platform: str, workspace: str) -> None:
    """Until a channel's members are checked again, nobody counts as one."""
    connection.execute(
        update(channels).where(within(channels, platform, workspace)).values(members_checked_at=None)
    )


def channels_with_member(connection: Connection, platform: str, workspace: str, user: str) -> list[Channel]:
    theirs = select(members.c.channel_id).where(members.c.person == user, members.c.present)
    return channels_where(
        connection,
        within(channels, platform, workspace),
        channels.c.id.in_(theirs),
        channels.c.members_checked_at.is_not(None),
        channels.c.standing.in_(READABLE),
    )
