"""Keeps workers and a replay from writing to one database at the same time."""

from contextlib import closing

from kafka import KafkaAdminClient

from ctxstream.kafka_options import kafka_python_options
from ctxstream.models.errors import Conflict
from ctxstream.settings import Settings
from ctxstream.store.database import Database
from ctxstream.store.partitions import PartitionRow, claim_partitions, read_partitions
from ctxstream.streams.topics import Topics

TAKEN_OVER = "a worker or another replay took over this database; stop it, and run the replay again"


def take_partitions(settings: Settings, database: Database) -> dict[int, PartitionRow]:
    """Workers that serve another database from the same topics may go on."""
    with database.transaction() as connection:
        rows = read_partitions(connection)
    if any(row.owner for row in rows) and _workers_run(settings):
        raise Conflict("workers are running; stop them first (a killed one counts until its session times out)")
    with database.transaction() as connection:
        return {row.number: row for row in claim_partitions(connection, [row.number for row in rows], None)}


def _workers_run(settings: Settings) -> bool:
    group = Topics(settings).window_group
    with closing(KafkaAdminClient(**kafka_python_options(settings))) as admin:
        return bool(admin.describe_groups([group])[group]["members"])
