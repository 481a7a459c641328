from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from ctxstream.models.tables import metadata
from ctxstream.store import schema


def test_the_migrations_match_the_models(database):
    with database.transaction() as connection:
        context = MigrationContext.configure(connection, opts={"compare_server_default": True})
        assert compare_metadata(context, metadata) == []


def test_migrating_again_changes_nothing(database):
    with database.transaction() as connection:
        schema.upgrade(connection)
        assert schema.is_current(connection)
