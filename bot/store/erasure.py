"""Erases messages with everything made from them. Vectors and labels go by their foreign keys."""

from collections.abc import Collection
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Select,
    cast,
    delete,
    exists,
    func,
    insert,
    literal,
    null,
    or_,
    select,
    tuple_,
    update,
)

from bot.store.database import put
from bot.store.directory import Audience, Channel, change_channel, channels_of, ensure_channel, within
from bot.store.tables import (
    UtcTime,
    channels,
    conversations,
    corrections,
    deletions,
    digests,
    erasures,
    labels,
    members,
    messages,
    opt_outs,
    people,
    quotations,
    reactions,
    rulings,
    scans,
    summaries,
    workspaces,
)

EXPIRY_BATCH = 5000


def outdate_copies(connection: Connection, which: ColumnElement[bool], *, names_too: bool = False) -> None:
    """Drop the summaries of these messages, and mark the digests that quote them for mending."""
    showing = select(quotations.c.channel_id, quotations.c.day).join(
        messages, messages.c.id == quotations.c.message_id
    )
    showing = showing.where(which) if names_too else showing.where(which, quotations.c.verbatim)
    outdated = update(digests).where(tuple_(digests.c.channel_id, digests.c.day).in_(showing))
    connection.execute(outdated.values(outdated=digests.c.outdated + 1))
    _drop_summaries(connection, which)


def erase_messages(connection: Connection, which: ColumnElement[bool], *, names_too: bool = False) -> int:
    outdate_copies(connection, which, names_too=names_too)
    oldest = select(messages.c.channel_id, func.min(messages.c.sent_at)).where(which)
    _note_erasure(connection, oldest.group_by(messages.c.channel_id))
    return _delete(connection, which)


def last_erasure(
    connection: Connection, among: Collection[Channel], sent_before: datetime
) -> datetime | None:
    """When something that may have been sent by then was last erased. Expiry does not count."""
    return connection.scalar(  # type: ignore[no-any-return]
        select(func.max(erasures.c.erased_at))
        .where(erasures.c.channel_id.in_([channel.id for channel in among]))
        .where(or_(erasures.c.oldest.is_(None), erasures.c.oldest < sent_before))
    )


def forget_person(connection: Connection, platform: str, workspace: str, user: str) -> int:
    """Also opts them out. Returns how many messages were erased."""
    theirs = {"platform": platform, "workspace": workspace, "external_id": user}
    own = channels.alias()
    shared = select(own.c.external_id).filter_by(
        platform=platform, workspace=workspace, audience=Audience.SHARED
    )
    reached = or_(channels.c.workspace.in_([workspace, ""]), channels.c.external_id.in_(shared))
    here = select(channels.c.id).where(channels.c.platform == platform, reached).correlate(None)
    # Waits for any writer that has not seen the opt-out.
    connection.execute(
        here.order_by(*channels.c["workspace", "external_id"]).with_for_update(key_share=True)
    ).all()
    put(connection, opt_outs, [theirs | {"undone_at": None}])
    _note_erasure(connection, here.add_columns(cast(null(), UtcTime)))
    for each in (workspace, ""):
        connection.execute(delete(people).filter_by(**theirs | {"workspace": each}))
    connection.execute(delete(reactions).where(reactions.c.channel_id.in_(here), reactions.c.author == user))
    inside = messages.c.channel_id.in_(here)
    for table in (corrections, rulings):
        made = update(table).where(
            table.c.author == user, exists().where(messages.c.id == table.c.message_id, inside)
        )
        connection.execute(made.values(author=""))
    outdate_copies(connection, inside & messages.c.text.contains(user, autoescape=True))
    return erase_messages(connection, inside & (messages.c.author == user), names_too=True)


def forget_channel(connection: Connection, channel: Channel) -> int:
    """Keeps its id and settings, so that catching up does not fetch the same history again."""
    ensure_channel(connection, channel.key)
    connection.execute(insert(erasures).values(channel_id=channel.id, erased_at=datetime.now(UTC)))
    erased = erase_messages(connection, messages.c.channel_id == channel.id, names_too=True)
    for table in (conversations, reactions, scans, members):
        connection.execute(delete(table).filter_by(channel_id=channel.id))
    change_channel(connection, channel, forgotten_at=datetime.now(UTC), members_checked_at=None)
    _drop_the_silent(connection, channel.key.platform, channel.key.workspace)
    return erased


def forget_workspace(connection: Connection, platform: str, workspace: str) -> int:
    """Opt-outs stay, so that they hold if the workspace comes back."""
    erased = sum(forget_channel(connection, each) for each in channels_of(connection, platform, [workspace]))
    connection.execute(
        update(channels).where(within(channels, platform, workspace)).values(name=None, creator=None)
    )
    connection.execute(delete(people).where(within(people, platform, workspace)))
    connection.execute(
        update(workspaces).where(within(workspaces, platform, workspace)).values(credentials=None)
    )
    return erased


def purge_removed(connection: Connection, before: datetime) -> int:
    """Erase the workspaces that uninstalled the bot before then. Returns how many there were."""
    removed = connection.execute(select(workspaces).where(workspaces.c.removed_at < before)).all()
    for row in removed:
        for table in (channels, people, workspaces):
            connection.execute(delete(table).where(within(table, row.platform, row.workspace)))
    return len(removed)


def expire(connection: Connection, channel: Channel, before: datetime) -> int:
    """Erase a batch of old messages. Digests that quote them stay as they were posted."""
    old = select(messages.c.id).where(messages.c.channel_id == channel.id, messages.c.sent_at < before)
    ids = list(connection.scalars(old.limit(EXPIRY_BATCH)))
    if not ids:
        return 0
    ensure_channel(connection, channel.key)
    _drop_summaries(connection, messages.c.id.in_(ids))
    erased = _delete(connection, messages.c.id.in_(ids))
    if erased < EXPIRY_BATCH:
        used = [
            exists().where(table.c.conversation_id == conversations.c.id) for table in (labels, corrections)
        ]
        connection.execute(delete(conversations).filter_by(channel_id=channel.id).where(~or_(*used)))
        for time in (reactions.c.changed_at, deletions.c.deleted_at):
            connection.execute(delete(time.table).filter_by(channel_id=channel.id).where(time < before))
        _drop_the_silent(connection, channel.key.platform, channel.key.workspace)
    return erased


def _note_erasure(connection: Connection, channel_and_oldest: Select[Any, Any]) -> None:
    rows = channel_and_oldest.add_columns(literal(datetime.now(UTC), UtcTime))
    connection.execute(insert(erasures).from_select(["channel_id", "oldest", "erased_at"], rows))


def _delete(connection: Connection, which: ColumnElement[bool]) -> int:
    # A labeller that has the channel open must read it again without them.
    affected = update(channels).where(channels.c.id.in_(select(messages.c.channel_id).where(which)))
    connection.execute(affected.values(revision=channels.c.revision + 1))
    reacted_to = select(messages.c.channel_id, messages.c.external_id).where(which)
    connection.execute(
        delete(reactions).where(tuple_(reactions.c.channel_id, reactions.c.message).in_(reacted_to))
    )
    return connection.execute(delete(messages).where(which)).rowcount


def _drop_summaries(connection: Connection, which: ColumnElement[bool]) -> None:
    spans = messages.c.sent_at.between(summaries.c.first_sent_at, summaries.c.last_sent_at)
    stale = (
        select(summaries.c.channel_id, summaries.c.fingerprint)
        .join(messages, (messages.c.channel_id == summaries.c.channel_id) & spans)
        .where(which)
        .correlate(None)
    )
    connection.execute(
        delete(summaries).where(tuple_(summaries.c.channel_id, summaries.c.fingerprint).in_(stale))
    )


def _drop_the_silent(connection: Connection, platform: str, workspace: str) -> None:
    """Names are kept only while the workspace has some message left."""
    here = select(channels.c.id).where(within(channels, platform, workspace))
    if not connection.scalar(select(exists().where(messages.c.channel_id.in_(here)))):
        connection.execute(delete(people).where(within(people, platform, workspace)))
