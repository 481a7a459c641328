"""Applies the migrations, and checks that a database has them."""

from importlib.resources import files

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, text

_MIGRATION_LOCK = 0x637478_01


def _config() -> Config:
    config = Config()
    config.set_main_option("script_location", str(files("ctxstream.migrations")).replace("%", "%%"))
    return config


def upgrade(connection: Connection) -> None:
    connection.execute(text("SELECT pg_advisory_xact_lock(:lock)"), {"lock": _MIGRATION_LOCK})
    config = _config()
    config.attributes["connection"] = connection
    command.upgrade(config, "head")


def is_current(connection: Connection) -> bool:
    """A revision from a later release counts, so that old workers can restart during an upgrade."""
    scripts = ScriptDirectory.from_config(_config())
    applied = MigrationContext.configure(connection).get_current_revision()
    outdated = {script.revision for script in scripts.walk_revisions()} - {scripts.get_current_head()}
    return applied is not None and applied not in outdated
