"""Adds installations, membership, opt-outs, catching up, schedules, rulings and summaries."""

from datetime import UTC, datetime

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

KEY = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "install_states",
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("expires_at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("state", name=op.f("pk_install_states")),
    )
    op.create_table(
        "opt_outs",
        sa.Column("platform", sa.Text(), nullable=False),
        sa.Column("workspace", sa.Text(), nullable=False),
        sa.Column("external_id", sa.Text(), nullable=False),
        sa.Column("undone_at", sa.DateTime(), nullable=True),
        sa.PrimaryKeyConstraint("platform", "workspace", "external_id", name=op.f("pk_opt_outs")),
    )
    op.create_table(
        "workspaces",
        sa.Column("platform", sa.Text(), nullable=False),
        sa.Column("workspace", sa.Text(), nullable=False),
        sa.Column("url", sa.Text(), nullable=True),
        sa.Column("credentials", sa.LargeBinary(), nullable=True),
        sa.Column("removed_at", sa.DateTime(), nullable=True),
        sa.Column("heard_at", sa.DateTime(), nullable=True),
        sa.Column("position", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("platform", "workspace", name=op.f("pk_workspaces")),
    )
    op.create_table(
        "members",
        sa.Column("channel_id", KEY, nullable=False),
        sa.Column("person", sa.Text(), nullable=False),
        sa.Column("present", sa.Boolean(), nullable=False),
        sa.Column("changed_at", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(
            ["channel_id"], ["channels.id"], name=op.f("fk_members_channel_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("channel_id", "person", name=op.f("pk_members")),
    )
    op.create_index(op.f("ix_members_person"), "members", ["person"], unique=False)
    op.create_table(
        "reactions",
        sa.Column("channel_id", KEY, nullable=False),
        sa.Column("message", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("present", sa.Boolean(), nullable=False),
        sa.Column("changed_at", sa.DateTime(), nullable=False),
        sa.Column("external_id", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["channel_id"], ["channels.id"], name=op.f("fk_reactions_channel_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("channel_id", "message", "name", "author", name=op.f("pk_reactions")),
    )
    op.create_index(
        op.f("ix_reactions_channel_id_external_id"), "reactions", ["channel_id", "external_id"], unique=False
    )
    op.create_table(
        "scans",
        sa.Column("id", KEY, nullable=False),
        sa.Column("channel_id", KEY, nullable=False),
        sa.Column("thread", sa.Text(), nullable=True),
        sa.Column("oldest", sa.DateTime(), nullable=False),
        sa.Column("latest", sa.DateTime(), nullable=False),
        sa.Column("planned_at", sa.DateTime(), nullable=False),
        sa.Column("purpose", sa.SmallInteger(), nullable=False),
        sa.ForeignKeyConstraint(
            ["channel_id"], ["channels.id"], name=op.f("fk_scans_channel_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_scans")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_scans_channel_id_thread"), "scans", ["channel_id", "thread"], unique=False)
    op.create_table(
        "summaries",
        sa.Column("channel_id", KEY, nullable=False),
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("first_sent_at", sa.DateTime(), nullable=False),
        sa.Column("last_sent_at", sa.DateTime(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["channel_id"], ["channels.id"], name=op.f("fk_summaries_channel_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("channel_id", "fingerprint", name=op.f("pk_summaries")),
    )
    op.create_index(op.f("ix_summaries_fingerprint"), "summaries", ["fingerprint"], unique=False)
    op.create_table(
        "quotations",
        sa.Column("channel_id", KEY, nullable=False),
        sa.Column("day", sa.Date(), nullable=False),
        sa.Column("message_id", KEY, nullable=False),
        sa.Column("verbatim", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["channel_id", "day"],
            ["digests.channel_id", "digests.day"],
            name=op.f("fk_quotations_channel_id"),
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(
            ["message_id"], ["messages.id"], name=op.f("fk_quotations_message_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("channel_id", "day", "message_id", name=op.f("pk_quotations")),
    )
    op.create_index(op.f("ix_quotations_message_id"), "quotations", ["message_id"], unique=False)
    op.create_table(
        "rulings",
        sa.Column("message_id", KEY, nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("made_at", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(
            ["message_id"], ["messages.id"], name=op.f("fk_rulings_message_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("message_id", name=op.f("pk_rulings")),
    )
    op.add_column("channels", sa.Column("former_id", sa.Text(), nullable=True))
    op.add_column("channels", sa.Column("standing", sa.Text(), nullable=True))
    op.add_column("channels", sa.Column("audience", sa.Text(), nullable=True))
    op.add_column("channels", sa.Column("creator", sa.Text(), nullable=True))
    op.add_column("channels", sa.Column("admitted_by", sa.Text(), nullable=True))
    op.add_column("channels", sa.Column("members_checked_at", sa.DateTime(), nullable=True))
    op.add_column("channels", sa.Column("notice_due", sa.Text(), nullable=True))
    op.add_column("channels", sa.Column("notice_given", sa.Text(), nullable=True))
    op.add_column("channels", sa.Column("forgotten_at", sa.DateTime(), nullable=True))
    op.add_column("channels", sa.Column("digest_on", sa.Boolean(), nullable=True))
    op.add_column("channels", sa.Column("digest_time", sa.Time(), nullable=True))
    op.add_column("channels", sa.Column("digest_zone", sa.Text(), nullable=True))
    op.add_column("channels", sa.Column("digest_days", sa.Text(), nullable=True))
    op.add_column("channels", sa.Column("scheduled_until", sa.DateTime(), nullable=True))
    op.add_column("digests", sa.Column("outdated", sa.Integer(), server_default="0", nullable=False))
    op.create_index(op.f("ix_digests_outdated"), "digests", ["outdated"], unique=False)
    op.add_column("messages", sa.Column("edit_id", sa.Text(), nullable=True))
    op.add_column("messages", sa.Column("set_aside", sa.Boolean(), server_default=sa.false(), nullable=False))
    op.create_index(op.f("ix_messages_author_sent_at"), "messages", ["author", "sent_at"], unique=False)
    op.create_index(
        op.f("ix_messages_edit_id"),
        "messages",
        ["edit_id"],
        unique=False,
        sqlite_where=sa.text("edit_id IS NOT NULL"),
        postgresql_where=sa.text("edit_id IS NOT NULL"),
    )
    # Digests that fell due before the upgrade are not posted late.
    channels = sa.table("channels", sa.column("scheduled_until", sa.DateTime()))
    op.execute(channels.update().values(scheduled_until=datetime.now(UTC).replace(tzinfo=None)))
    _move_reactions()
    # Not in a batch: that rebuilds the table, and its foreign keys would delete every label.
    op.drop_column("messages", "reactions")


def _move_reactions() -> None:
    """From Slack's form, a list of names with their users."""
    stored, connection = sa.MetaData(), op.get_bind()
    stored.reflect(connection, only=["messages", "reactions"])
    messages, reactions = stored.tables["messages"], stored.tables["reactions"]
    for row in connection.execute(sa.select(messages).where(messages.c.reactions.is_not(None))).all():
        listed = (
            [each for each in row.reactions if isinstance(each, dict)]
            if isinstance(row.reactions, list)
            else []
        )
        message = {"channel_id": row.channel_id, "message": row.external_id, "changed_at": row.sent_at}
        for name, user in {
            (str(each.get("name")), str(user)) for each in listed for user in each.get("users") or ()
        }:
            connection.execute(reactions.insert().values(**message, name=name, author=user, present=True))
