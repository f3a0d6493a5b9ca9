"""The schema. A change here needs a migration."""

from datetime import UTC, datetime
from enum import IntEnum

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Date,
    DateTime,
    Dialect,
    Float,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    SmallInteger,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
)


class UtcTime(TypeDecorator[datetime]):
    """SQLite drops an offset without converting, so times are stored in UTC without one."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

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
    UniqueConstraint("platform", "workspace", "external_id"),
)

people = Table(
    "people",
    metadata,
    Column("platform", Text, primary_key=True),
    Column("workspace", Text, primary_key=True),
    Column("external_id", Text, primary_key=True),
    Column("name", Text),
    Index(None, "platform", "workspace", "name"),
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
    Column("author", Text, nullable=False),
    Column("text", Text, nullable=False),
    Column("thread", Text),
    Column("reply_to", Text),
    Column("system", Boolean, nullable=False),
    Column("from_bot", Boolean, nullable=False),
    Column("reactions", JSON(none_as_null=True)),
    Column("stage", SmallInteger, nullable=False),
    UniqueConstraint("channel_id", "external_id"),
    Index(None, "channel_id", "sent_at", "id"),
    Index(None, "channel_id", "thread"),
    Index(None, "stage", "channel_id", "sent_at"),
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

digests = Table(
    "digests",
    metadata,
    _owner("channel_id", "channels", key=True),
    Column("day", Date, primary_key=True),
    Column("covers_until", UtcTime, nullable=False),
    Column("claimed_at", UtcTime, nullable=False),
    # Empty while it is being posted, or while it is unknown whether the post arrived.
    Column("post_id", Text),
)
