"""Writes events. Any order and repetition of the same events ends in the same messages."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial

from sqlalchemy import Connection, bindparam, case, delete, exists, or_, select, update

from bot.events import Deleted, Edited, Event, Posted, Reacted, people_in
from bot.store.database import add_new, adding, put
from bot.store.directory import Channel, ensure_channel
from bot.store.erasure import erase_messages, outdate_copies
from bot.store.people import may_keep, note_people, opted_out
from bot.store.tables import Stage, deletions, messages, reactions, vectors
from bot.store.workspaces import note_workspace

BATCH = 2000
"""The most events to give `store_events` at once."""

_REACH_OF_A_LATE_MESSAGE = timedelta(weeks=2)

_DELETED = select(deletions.c.external_id).where(
    deletions.c.channel_id == bindparam("channel"),
    deletions.c.external_id.in_(bindparam("ids", expanding=True)),
)
_THAW = (
    update(messages)
    .where(messages.c.stage == Stage.FROZEN, messages.c.channel_id == bindparam("channel"))
    .where(messages.c.sent_at > bindparam("after"), messages.c.sent_at < bindparam("before"))
    .values(stage=Stage.LIVE)
)


def store_events(connection: Connection, events: Iterable[Event], *, imported: bool = False) -> int:
    """Returns how many messages were new. Only an import can bring back a forgotten channel's past."""
    by_channel = defaultdict(list)
    for event in events:
        by_channel[event.channel].append(event)
    added = 0
    # Sorted, so that two writers lock channels in the same order.
    for key, group in sorted(by_channel.items()):
        last = next((event for event in reversed(group) if isinstance(event, Posted)), None)
        channel = ensure_channel(connection, key, last.channel_name if last else None)
        if last and last.workspace_url and not channel.url:
            note_workspace(connection, key.platform, key.workspace, url=last.workspace_url)
        if channel.forgotten_at and not imported:
            group = [e for e in group if not isinstance(e, Posted) or e.message.time > channel.forgotten_at]
        added += _Writer(connection, channel).store(group)
    return added


class _Writer:
    def __init__(self, connection: Connection, channel: Channel) -> None:
        self._connection, self._channel = connection, channel
        self._may_keep = partial(may_keep, opted_out(connection, channel.key))

    def store(self, events: Sequence[Event]) -> int:
        self._delete([event.id for event in events if isinstance(event, Deleted)])
        ids = {each for event in events for each in _ids(event)}
        gone = set(self._connection.scalars(_DELETED, {"channel": self._channel.id, "ids": list(ids)}))
        events = [event for event in events if gone.isdisjoint(_ids(event))]
        posted = [
            e for e in events if isinstance(e, Posted) and self._may_keep(e.message.user, e.message.time)
        ]
        added = self._add(posted) if posted else set()
        for edit in [*map(Posted.as_edit, posted), *(event for event in events if isinstance(event, Edited))]:
            if edit:
                self._edit(edit)
        listed = [Reacted(e.channel, e.message.id, r, e.message.time) for e in posted for r in e.reactions]
        self._react([*listed, *(event for event in events if isinstance(event, Reacted))])
        return len(added)

    def _delete(self, ids: list[str]) -> None:
        """Remembers the ids, so that a late delivery cannot bring the messages back."""
        if not ids:
            return
        shared = {"channel_id": self._channel.id, "deleted_at": datetime.now(UTC)}
        add_new(self._connection, deletions, [shared | {"external_id": each} for each in ids])
        erase_messages(
            self._connection, (messages.c.channel_id == self._channel.id) & messages.c.external_id.in_(ids)
        )
        for column in (reactions.c.message, reactions.c.external_id):
            self._connection.execute(
                delete(reactions).filter_by(channel_id=self._channel.id).where(column.in_(ids))
            )

    def _add(self, events: list[Posted]) -> set[str]:
        shared = {"channel_id": self._channel.id, "stored_at": datetime.now(UTC), "stage": Stage.NEW}
        insert = adding(self._connection.dialect.name, messages).returning(messages.c.external_id)
        added = set(self._connection.scalars(insert, [shared | _row(event) for event in events]))
        names: dict[str, str | None] = {user: None for event in events for user in people_in(event.message)}
        names |= {user: name for event in events for user, name in event.mentioned}
        names |= {event.message.user: event.message.user_name for event in events if event.message.user_name}
        now = datetime.now(UTC)
        note_people(
            self._connection, self._channel.key, {u: n for u, n in names.items() if self._may_keep(u, now)}
        )
        if new := [event.message for event in events if event.message.id in added]:
            # What follows a late message was labelled without it.
            times = [message.time for message in new]
            span = {"after": min(times), "before": max(times) + _REACH_OF_A_LATE_MESSAGE}
            self._connection.execute(_THAW, span | {"channel": self._channel.id})
        if threads := {message.thread for message in new if message.replies_in_thread}:
            self._thaw_roots(threads)
        return added

    def _edit(self, edit: Edited) -> None:
        newer = or_(messages.c.edited_at.is_(None), messages.c.edited_at < edit.time)
        found = select(messages.c.id, messages.c.text, messages.c.stage).where(newer)
        row = self._connection.execute(
            found.filter_by(channel_id=self._channel.id, external_id=edit.id, author=edit.user)
        ).first()
        if row is None:
            return
        change = update(messages).filter_by(id=row.id).values(edited_at=edit.time, edit_id=edit.own_id)
        if row.text != edit.text:
            outdate_copies(self._connection, messages.c.id == row.id)
            self._connection.execute(delete(vectors).filter_by(message_id=row.id))
            change = change.values(text=edit.text, stage=min(row.stage, Stage.LIVE), set_aside=False)
        self._connection.execute(change)

    def _react(self, events: list[Reacted]) -> None:
        rows = [
            {
                "channel_id": self._channel.id,
                "message": e.id,
                "name": e.reaction.name,
                "author": e.reaction.user,
            }
            | {"present": e.present, "changed_at": e.time, "external_id": e.own_id}
            for e in events
            if self._may_keep(e.reaction.user, e.time)
        ]
        put(self._connection, reactions, rows, if_newer="changed_at")

    def _thaw_roots(self, threads: set[str | None]) -> None:
        """A message that gets its first reply after its label froze may need a conversation of its own."""
        reply, here = messages.alias(), self._channel.id
        labelled_reply = exists().where(
            reply.c.channel_id == here, reply.c.thread == messages.c.external_id, reply.c.stage != Stage.NEW
        )
        self._connection.execute(
            update(messages)
            .where(messages.c.channel_id == here, messages.c.external_id.in_(threads), ~labelled_reply)
            .values(stage=case((messages.c.stage == Stage.FROZEN, Stage.LIVE), else_=messages.c.stage))
        )


def _ids(event: Event) -> list[str]:
    """Those whose deletion voids it."""
    if isinstance(event, Posted):
        return [event.message.id]
    return [event.id, event.own_id] if not isinstance(event, Deleted) and event.own_id else [event.id]


def _row(event: Posted) -> dict[str, object]:
    message = event.message
    return {
        "external_id": message.id,
        "sent_at": message.time,
        "edited_at": event.edited_at,
        "author": message.user,
        "text": message.text,
        "thread": message.thread,
        "reply_to": message.reply_to,
        "system": message.system,
        "from_bot": event.from_bot,
    }
