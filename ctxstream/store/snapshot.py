"""Reads that have to agree with each other while workers write."""

from datetime import UTC, datetime, timedelta

from sqlalchemy import Connection, text

_EPOCH = datetime.fromtimestamp(0, UTC)


def freeze(connection: Connection) -> None:
    """Call first in a transaction. It then sees one moment, cannot write, and may pause, since it locks no row."""
    connection.execute(text("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"))
    allow_pauses(connection)


def allow_pauses(connection: Connection) -> None:
    connection.execute(text("SET LOCAL idle_in_transaction_session_timeout = '10min'"))


def iso_time(moment: datetime | int) -> str:
    """A number is milliseconds since the epoch."""
    if isinstance(moment, int):
        moment = _EPOCH + timedelta(milliseconds=moment)
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
