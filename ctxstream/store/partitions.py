"""Who owns each partition of `ctx.events`, and how far it has been folded."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from sqlalchemy import Connection, func, select
from sqlalchemy.dialects.postgresql import insert

from ctxstream.models.tables import cluster, partitions
from ctxstream.store.changes import Change, announce

_CUT = "cut-partition/"
_AHEAD = "replay-ahead"


class PartitionRow(NamedTuple):
    number: int
    epoch: int
    next_offset: int
    published_offset: int
    owner: str | None
    topic_id: str | None


def create_partitions(connection: Connection, count: int) -> None:
    connection.execute(insert(partitions).on_conflict_do_nothing(), [{"number": number} for number in range(count)])


def count_partitions(connection: Connection) -> int:
    return connection.scalar(select(func.count()).select_from(partitions)) or 0


def read_partitions(connection: Connection) -> list[PartitionRow]:
    return [PartitionRow._make(row) for row in connection.execute(partitions.select().order_by(partitions.c.number))]


def claim_partitions(connection: Connection, numbers: Collection[int], owner: str | None) -> list[PartitionRow]:
    """Moves each epoch on, so that no earlier owner can write.

    The epoch follows the clock where it can, so that one handed out before a restore from backup is not used again.
    """
    wanted = partitions.c.number.in_(numbers)
    connection.execute(select(partitions.c.number).where(wanted).order_by(partitions.c.number).with_for_update())
    epoch = func.greatest(partitions.c.epoch + 1, func.extract("epoch", func.now()) * 1000)
    claimed = connection.execute(
        partitions.update().where(wanted).values(epoch=epoch, owner=owner).returning(partitions)
    )
    rows = [PartitionRow._make(row) for row in claimed]
    announce(connection, Change("owners"))
    return rows


def hold_epochs(connection: Connection, epochs: Mapping[int, int]) -> bool:
    """Whether the partitions are still at these epochs. No one can claim them until the transaction ends."""
    query = select(partitions.c.number, partitions.c.epoch).order_by(partitions.c.number).with_for_update(read=True)
    return dict(connection.execute(query).all()) == epochs


def note_cuts(connection: Connection, numbers: Collection[int]) -> list[int]:
    """Remembers that a replay skipped expired records of these partitions, and returns all of which that is so."""
    for number in numbers:
        connection.execute(insert(cluster).values(name=f"{_CUT}{number}", value=str(number)).on_conflict_do_nothing())
    return sorted(map(int, connection.scalars(select(cluster.c.value).where(cluster.c.name.startswith(_CUT)))))


def mark_replay_ahead(connection: Connection, ahead: bool) -> None:
    """A replay writes erasures before the offsets reach them. A worker would fold the erased events on top."""
    mark = insert(cluster).values(name=_AHEAD, value="").on_conflict_do_nothing()
    connection.execute(mark if ahead else cluster.delete().where(cluster.c.name == _AHEAD))


def replay_is_ahead(connection: Connection) -> bool:
    return connection.scalar(select(cluster.c.name).where(cluster.c.name == _AHEAD)) is not None
