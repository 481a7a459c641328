"""Records that could not be applied. Without a scope, these functions reach every tenant's, and those of none."""

from typing import Any

import msgspec
from sqlalchemy import Connection, Select, select

from ctxstream.models.audit import DeadLetterInfo, DeadLetterPage, StoredDeadLetter
from ctxstream.models.errors import NotFound
from ctxstream.models.tables import dead_letters
from ctxstream.store.scope import Scope
from ctxstream.store.snapshot import iso_time

_c = dead_letters.c


def list_dead_letters(connection: Connection, scope: Scope | None, after: str | None, limit: int) -> DeadLetterPage:
    """By id. A letter may quote a megabyte, so they are read a few at a time."""
    query = _select(scope, _c.letter, _c.created_at).where(_c.id > (after or "")).order_by(_c.id).limit(limit + 1)
    letters = (_letter(*row) for row in connection.execute(query, execution_options={"yield_per": 20}))
    found = [DeadLetterInfo(one.id, one.time, one.tenant, one.conversation, one.reason) for one in letters]
    return DeadLetterPage(found[:limit], found[limit - 1].id if len(found) > limit else None)


def read_dead_letter(connection: Connection, scope: Scope | None, name: str) -> StoredDeadLetter:
    if not (row := connection.execute(_select(scope, _c.letter, _c.created_at).where(_c.id == name)).first()):
        raise NotFound("no such dead letter")
    return _letter(*row)


def take_dead_letter(connection: Connection, name: str) -> tuple[StoredDeadLetter, bytes]:
    """Deletes the letter, and returns it with its record's exact bytes."""
    taken = dead_letters.delete().where(_c.id == name).returning(_c.letter, _c.created_at, _c.value)
    if not (row := connection.execute(taken).first()):
        raise NotFound("no such dead letter")
    return _letter(row.letter, row.created_at), row.value


def _select(scope: Scope | None, *columns: Any) -> Select[*tuple[Any, ...]]:
    return scope.select(dead_letters, *columns) if scope else select(*columns)


def _letter(letter: str, created_at: Any) -> StoredDeadLetter:
    return msgspec.structs.replace(msgspec.json.decode(letter, type=StoredDeadLetter), time=iso_time(created_at))
