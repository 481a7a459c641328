"""Stores what is too large for a Kafka record or a flush, ahead of the row that refers to it."""

from collections.abc import Mapping

from sqlalchemy import Connection

from ctxstream.models.tables import blobs
from ctxstream.store.scope import Scope


def put_blobs(connection: Connection, scope: Scope, conversation: str, bodies: Mapping[str, bytes]) -> None:
    for name, body in bodies.items():
        row = {"conversation": scope.key(conversation), "digest": name, "body": body.decode()}
        connection.execute(scope.insert(blobs).values(row).on_conflict_do_nothing())
