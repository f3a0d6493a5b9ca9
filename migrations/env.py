"""Runs migrations on the connection that the store passes in."""

from alembic import context

from bot.store.tables import metadata

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=metadata,
    # SQLite changes a column by rebuilding its table.
    render_as_batch=True,
)
with context.begin_transaction():
    context.run_migrations()
