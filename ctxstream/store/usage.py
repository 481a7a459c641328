"""Each tenant's requests and tokens per minute, summed over all workers."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from sqlalchemy import Connection, text

from ctxstream.models.api import MinuteUsage
from ctxstream.models.tables import usage
from ctxstream.store.scope import Scope

KEPT_SECONDS = 3600


class Count(NamedTuple):
    tenant: str
    minute: int  # Its start, in seconds since the epoch.
    requests: int
    tokens: int


# The join leaves out tenants that were erased. The order keeps two workers from deadlocking.
_ADD = text("""
    INSERT INTO usage (tenant, minute, requests, tokens)
    SELECT added.* FROM unnest(
        CAST(:tenant AS text[]), CAST(:minute AS bigint[]), CAST(:requests AS bigint[]), CAST(:tokens AS bigint[])
    ) AS added(tenant, minute, requests, tokens)
    JOIN tenants ON tenants.id = added.tenant ORDER BY tenant, minute FOR KEY SHARE OF tenants
    ON CONFLICT (tenant, minute) DO UPDATE
    SET requests = usage.requests + excluded.requests, tokens = usage.tokens + excluded.tokens
""")


def exchange(connection: Connection, added: Sequence[Count], minute: int) -> list[Count]:
    """Adds one worker's counts, and returns every tenant's totals for a minute."""
    if added:
        connection.execute(_ADD, dict(zip(Count._fields, map(list, zip(*added, strict=True)), strict=True)))
    return [Count(*row) for row in connection.execute(usage.select().where(usage.c.minute == minute))]


def expire(connection: Connection, minute: int) -> None:
    connection.execute(usage.delete().where(usage.c.minute <= minute - KEPT_SECONDS))


def read_usage(connection: Connection, scope: Scope) -> list[MinuteUsage]:
    rows = connection.execute(scope.select(usage).order_by(usage.c.minute.desc()))
    return [MinuteUsage(datetime.fromtimestamp(row.minute, UTC).isoformat(), row.requests, row.tokens) for row in rows]
