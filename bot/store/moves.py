"""Follows a channel to a new id."""

from sqlalchemy import Connection, delete, update

from bot.events import ChannelKey, Deleted, Event
from bot.store.directory import ensure_channel, find_channel
from bot.store.history import deleted_ids, everything
from bot.store.ingest import BATCH, store_events
from bot.store.tables import channels


def change_id(connection: Connection, old: ChannelKey, new: ChannelKey) -> None:
    """Events under the new id may have come first; they join the rest."""
    known = find_channel(connection, old)
    if known is None or known.key == new:
        return
    channel, early = ensure_channel(connection, old), ensure_channel(connection, new)
    events: list[Event] = [
        *(event for event, _ in everything(connection, early)),
        *(Deleted(new, each) for each in deleted_ids(connection, early)),
    ]
    connection.execute(delete(channels).filter_by(id=early.id))
    moved = update(channels).filter_by(id=channel.id)
    connection.execute(
        moved.values(
            external_id=new.id, former_id=old.id, standing=early.standing or channel.standing, audience=None
        )
    )
    for start in range(0, len(events), BATCH):
        store_events(connection, events[start : start + BATCH])
