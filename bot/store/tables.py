"""The schema. A change here needs a migration."""

from datetime import UTC, datetime
from enum import IntEnum
from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Date,
    DateTime,
    Dialect,
    Float,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    SmallInteger,
    Table,
    Text,
    Time,
    TypeDecorator,
    UniqueConstraint,
    false,
)


class UtcTime(TypeDecorator[datetime]):
    """SQLite drops an offset without converting, so times are stored in UTC without one."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def bind_processor(self, dialect: Dialect) -> Any:
        if dialect.name != "sqlite":
            return super().bind_processor(dialect)
        # The very text that SQLAlchemy writes, in a third of the time.
        return lambda value: value and value.astimezone(UTC).isoformat(" ", "microseconds")[:-6]

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class Stage(IntEnum):
    """How far the labeller has got with a message."""

    NEW = 0
    LIVE = 1
    """Labelled on arrival, or changed since it was labelled: it awaits settling."""
    SETTLED = 2
    """Labelled with all there is so far. Later messages may still move it."""
    FROZEN = 3


# SQLite only counts up a key of exactly INTEGER.
_Key = BigInteger().with_variant(Integer, "sqlite")

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    }
)


def _owner(name: str, table: str, *, key: bool = False) -> Column[int]:
    return Column(name, _Key, ForeignKey(f"{table}.id", ondelete="CASCADE"), primary_key=key, nullable=False)


def _flag(name: str) -> Column[bool]:
    return Column(name, Boolean, nullable=False, server_default=false())


def _person() -> list[Column[str]]:
    return [Column(name, Text, primary_key=True) for name in ("platform", "workspace", "external_id")]


workspaces = Table(
    "workspaces",
    metadata,
    Column("platform", Text, primary_key=True),
    Column("workspace", Text, primary_key=True),
    Column("url", Text),
    # Encrypted.
    Column("credentials", LargeBinary),
    Column("removed_at", UtcTime),
    # When the bot was last known to be getting its events, and its place in a stream that has places.
    Column("heard_at", UtcTime),
    Column("position", Text),
)

install_states = Table(
    "install_states",
    metadata,
    Column("state", Text, primary_key=True),
    Column("expires_at", UtcTime, nullable=False),
)

channels = Table(
    "channels",
    metadata,
    Column("id", _Key, primary_key=True),
    Column("platform", Text, nullable=False),
    Column("workspace", Text, nullable=False),
    Column("external_id", Text, nullable=False),
    Column("name", Text),
    # Counts saves of labels, so that two labellers cannot overwrite each other.
    Column("revision", BigInteger, nullable=False, server_default="0"),
    # Late events may still carry the id that it had before.
    Column("former_id", Text),
    Column("standing", Text),
    Column("audience", Text),
    Column("creator", Text),
    # The setting or the person that brought the bot into a Matrix room.
    Column("admitted_by", Text),
    Column("members_checked_at", UtcTime),
    # A notice is posted once.
    Column("notice_due", Text),
    Column("notice_given", Text),
    # History before this is never fetched again.
    Column("forgotten_at", UtcTime),
    # Where these four are empty, the operator's defaults hold.
    Column("digest_on", Boolean),
    Column("digest_time", Time),
    Column("digest_zone", Text),
    Column("digest_days", Text),
    # Digests that fell due before this have been dealt with.
    Column("scheduled_until", UtcTime),
    UniqueConstraint("platform", "workspace", "external_id"),
)

people = Table(
    "people",
    metadata,
    *_person(),
    Column("name", Text),
    Index(None, "platform", "workspace", "name"),
)

opt_outs = Table(
    "opt_outs",
    metadata,
    *_person(),
    # Once it is undone, only what they said before then stays out.
    Column("undone_at", UtcTime),
)

members = Table(
    "members",
    metadata,
    _owner("channel_id", "channels", key=True),
    Column("person", Text, primary_key=True),
    Column("present", Boolean, nullable=False),
    Column("changed_at", UtcTime, nullable=False),
    Index(None, "person"),
)

messages = Table(
    "messages",
    metadata,
    Column("id", _Key, primary_key=True),
    _owner("channel_id", "channels"),
    Column("external_id", Text, nullable=False),
    Column("sent_at", UtcTime, nullable=False),
    Column("stored_at", UtcTime, nullable=False),
    Column("edited_at", UtcTime),
    Column("edit_id", Text),
    Column("author", Text, nullable=False),
    Column("text", Text, nullable=False),
    Column("thread", Text),
    Column("reply_to", Text),
    Column("system", Boolean, nullable=False),
    Column("from_bot", Boolean, nullable=False),
    Column("stage", SmallInteger, nullable=False),
    # The model failed on it.
    _flag("set_aside"),
    UniqueConstraint("channel_id", "external_id"),
    Index(None, "channel_id", "sent_at", "id"),
    Index(None, "channel_id", "thread"),
    Index(None, "stage", "channel_id", "sent_at"),
    Index(None, "author", "sent_at"),
    # Its migration leaves out the rows without one. Saying so here would load both dialects at each start.
    Index(None, "edit_id"),
    # A deleted message's key must not pass to the next one while a labeller still holds it.
    sqlite_autoincrement=True,
)

deletions = Table(
    "deletions",
    metadata,
    _owner("channel_id", "channels", key=True),
    Column("external_id", Text, primary_key=True),
    Column("deleted_at", UtcTime, nullable=False),
)

erasures = Table(
    "erasures",
    metadata,
    _owner("channel_id", "channels"),
    Column("erased_at", UtcTime, nullable=False),
    # When the oldest of the erased messages was sent. Empty if there may be older ones than were stored.
    Column("oldest", UtcTime),
    Index(None, "channel_id", "erased_at"),
)

reactions = Table(
    "reactions",
    metadata,
    _owner("channel_id", "channels", key=True),
    # Not a foreign key: a reaction can arrive before its message.
    Column("message", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("author", Text, primary_key=True),
    Column("present", Boolean, nullable=False),
    Column("changed_at", UtcTime, nullable=False),
    Column("external_id", Text),
    Index(None, "channel_id", "external_id"),
)

scans = Table(
    "scans",
    metadata,
    Column("id", _Key, primary_key=True),
    _owner("channel_id", "channels"),
    Column("thread", Text),
    Column("oldest", UtcTime, nullable=False),
    Column("latest", UtcTime, nullable=False),
    Column("planned_at", UtcTime, nullable=False),
    Column("purpose", SmallInteger, nullable=False),
    Index(None, "channel_id", "thread"),
    sqlite_autoincrement=True,
)

vectors = Table(
    "vectors",
    metadata,
    _owner("message_id", "messages", key=True),
    Column("encoder", Text, nullable=False),
    Column("vector", LargeBinary, nullable=False),
)

conversations = Table(
    "conversations",
    metadata,
    Column("id", _Key, primary_key=True),
    _owner("channel_id", "channels"),
    Column("key", Text, nullable=False),
    UniqueConstraint("channel_id", "key"),
)

labels = Table(
    "labels",
    metadata,
    _owner("message_id", "messages", key=True),
    _owner("conversation_id", "conversations"),
    Column("parent", Text),
    Column("intent", Text, nullable=False),
    Column("confidence", Float, nullable=False),
    Column("model", Text, nullable=False),
    Index(None, "conversation_id"),
)

corrections = Table(
    "corrections",
    metadata,
    _owner("message_id", "messages", key=True),
    _owner("conversation_id", "conversations"),
    Column("author", Text, nullable=False),
    Column("made_at", UtcTime, nullable=False),
    Index(None, "conversation_id"),
)

rulings = Table(
    "rulings",
    metadata,
    _owner("message_id", "messages", key=True),
    Column("status", Text, nullable=False),
    Column("author", Text, nullable=False),
    Column("made_at", UtcTime, nullable=False),
)

summaries = Table(
    "summaries",
    metadata,
    _owner("channel_id", "channels", key=True),
    Column("fingerprint", Text, primary_key=True),
    Column("first_sent_at", UtcTime, nullable=False),
    Column("last_sent_at", UtcTime, nullable=False),
    Column("text", Text, nullable=False),
    Index(None, "fingerprint"),
)

digests = Table(
    "digests",
    metadata,
    _owner("channel_id", "channels", key=True),
    Column("day", Date, primary_key=True),
    Column("covers_until", UtcTime, nullable=False),
    Column("claimed_at", UtcTime, nullable=False),
    # Empty while it is being posted, or while it is unknown whether the post arrived.
    Column("post_id", Text),
    # Counts erasures of what it shows since it was last mended.
    Column("outdated", Integer, nullable=False, server_default="0"),
    Index(None, "outdated"),
)

quotations = Table(
    "quotations",
    metadata,
    Column("channel_id", _Key, primary_key=True),
    Column("day", Date, primary_key=True),
    _owner("message_id", "messages", key=True),
    # False if the digest may show its author's name, but not its words.
    Column("verbatim", Boolean, nullable=False),
    ForeignKeyConstraint(["channel_id", "day"], [digests.c.channel_id, digests.c.day], ondelete="CASCADE"),
    Index(None, "message_id"),
)
