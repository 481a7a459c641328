"""Tenants and their API keys. Only a key's hash is stored."""

from hashlib import sha256

from sqlalchemy import Connection, select
from sqlalchemy.dialects.postgresql import insert

from ctxstream.models.tables import api_keys, tenants
from ctxstream.store.scope import Scope


def hash_key(key: str) -> bytes:
    return sha256(key.encode(errors="surrogatepass")).digest()


def tenant_of_key(connection: Connection, key_hash: bytes) -> str | None:
    tenant: str | None = connection.scalar(select(api_keys.c.tenant).where(api_keys.c.hash == key_hash))
    return tenant


def register_key(connection: Connection, scope: Scope, key: str) -> str:
    """Creates the tenant if need be, and returns the key's id."""
    key_hash = hash_key(key)
    key_id = key_hash[:6].hex()
    connection.execute(insert(tenants).values(id=scope.tenant).on_conflict_do_nothing())
    connection.execute(scope.insert(api_keys).values(hash=key_hash, key_id=key_id).on_conflict_do_nothing())
    return key_id
