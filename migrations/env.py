"""Runs on the connection that `ctxstream.store.schema` passes in."""

from alembic import context

from ctxstream.models.tables import metadata

context.configure(connection=context.config.attributes["connection"], target_metadata=metadata)
with context.begin_transaction():
    context.run_migrations()
