"""Turns a bearer key into a tenant's scope."""

from hmac import compare_digest

from ctxstream.models.errors import Forbidden, Unauthorized
from ctxstream.server.routing import Access
from ctxstream.store.changes import Change
from ctxstream.store.scope import Scope
from ctxstream.store.tenants import hash_key, tenant_of_key
from ctxstream.streams.cache import Cache
from ctxstream.streams.services import Services

NO_TENANT = Scope("")


class Keys:
    def __init__(self, services: Services) -> None:
        self._admin_hash = hash_key(services.settings.admin_key) if services.settings.admin_key else b""
        self._tenants: Cache[bytes, str | None] = Cache(lambda key: services.database.run(tenant_of_key, key))
        services.changes.subscribe(self._forget)

    async def authorize(self, header: str, access: Access) -> Scope:
        if access == "public":
            return NO_TENANT
        scheme, _, key = header.partition(" ")
        if scheme.lower() != "bearer" or not (key := key.strip()):
            raise Unauthorized("send the header `Authorization: Bearer KEY`")
        key_hash = hash_key(key)
        if compare_digest(key_hash, self._admin_hash):
            if access != "admin":
                raise Forbidden("this route takes a tenant's key, not the admin key")
            return NO_TENANT
        if not (tenant := await self._tenants.get(key_hash)):
            raise Unauthorized("unknown or revoked key")
        if access == "admin":
            raise Forbidden("this route takes the admin key")
        return Scope(tenant)

    def _forget(self, change: Change) -> None:
        if change.kind in ("tenant", "everything"):
            self._tenants.clear()
