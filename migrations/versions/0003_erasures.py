"""Records when messages were erased, so that a model tuned on them can be told."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "erasures",
        sa.Column("channel_id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("erased_at", sa.DateTime(), nullable=False),
        sa.Column("oldest", sa.DateTime(), nullable=True),
        sa.ForeignKeyConstraint(
            ["channel_id"], ["channels.id"], name=op.f("fk_erasures_channel_id"), ondelete="CASCADE"
        ),
    )
    op.create_index(op.f("ix_erasures_channel_id_erased_at"), "erasures", ["channel_id", "erased_at"])
