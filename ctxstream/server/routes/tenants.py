"""The operator's routes: tenants, their keys and their limits."""

from typing import Any

from ctxstream.models.api import Erased, TenantInfo, TenantKey, TenantLimits, TenantPage, TenantRequest
from ctxstream.server.routing import Call, Page, Routes
from ctxstream.store import tenants
from ctxstream.store.changes import Change
from ctxstream.store.scope import Scope

routes = Routes()

_ONE = "/v1/tenants/{tenant}"


@routes.add("POST", "/v1/tenants", body=TenantRequest, reply=TenantKey, access="admin")
async def create_tenant(call: Call) -> TenantKey:
    """Create a tenant. Its first key is shown only this once."""
    request = await call.body(TenantRequest)
    limits = request.limits or TenantLimits()
    return await call.worker.services.database.run(tenants.create_tenant, Scope(request.id), limits)


@routes.add("GET", "/v1/tenants", query=Page, reply=TenantPage, access="admin")
async def list_tenants(call: Call) -> TenantPage:
    """The tenants, by id."""
    page = call.query(Page)
    return await call.worker.services.database.run(tenants.list_tenants, page.after or "", page.limit)


@routes.add("GET", _ONE, reply=TenantInfo, access="admin")
async def get_tenant(call: Call) -> TenantInfo:
    """A tenant's limits, retention and key ids."""
    return await call.worker.services.database.run(tenants.read_tenant, _scope(call))


@routes.add("DELETE", _ONE, reply=Erased, access="admin")
async def erase_tenant(call: Call) -> Erased:
    """Revoke a tenant's keys and erase all of its data. Safe to repeat."""
    return Erased(await call.worker.eraser.erase_tenant(_scope(call)))


@routes.add("PUT", _ONE + "/limits", body=TenantLimits, reply=TenantInfo, access="admin")
async def put_limits(call: Call) -> Any:
    """Replace a tenant's limits. One that is left out returns to its default."""
    return await _write(call, tenants.set_limits, await call.body(TenantLimits))


@routes.add("POST", _ONE + "/keys", reply=TenantKey, access="admin")
async def create_key(call: Call) -> TenantKey:
    """Make a further key, which is shown only this once. The others stay valid."""
    return await call.worker.services.database.run(tenants.create_key, _scope(call))


@routes.add("DELETE", _ONE + "/keys/{key_id}", access="admin")
async def revoke_key(call: Call) -> None:
    """Revoke a key at every worker."""
    await _write(call, tenants.revoke_key, call.path("key_id"))


def _scope(call: Call) -> Scope:
    return Scope(call.path("tenant"))


async def _write(call: Call, work: Any, argument: object) -> Any:
    scope = _scope(call)
    return await call.worker.services.changes.write(Change("tenant", scope.tenant), work, scope, argument)
