"""What a tenant does about its own data: usage, retention, export and the erasure of a user."""

import logging

from aiohttp import web

from ctxstream.models.api import Erased, ExportedConversation, Retention, UsageReport
from ctxstream.server.routing import Call, Routes
from ctxstream.store import tenants
from ctxstream.store.export import Export
from ctxstream.store.usage import read_usage

log = logging.getLogger(__name__)
routes = Routes()

JSON_LINES = "application/jsonl"


@routes.add("GET", "/v1/usage", reply=UsageReport)
async def get_usage(call: Call) -> UsageReport:
    """The tenant's limits, and its requests and tokens in each minute of the last hour, newest first."""
    await call.worker.usage.share()
    return UsageReport((await call.run(tenants.read_tenant)).limits, await call.run(read_usage))


@routes.add("GET", "/v1/retention", reply=Retention)
async def get_retention(call: Call) -> Retention:
    """How long idle conversations are kept."""
    return Retention(days=(await call.run(tenants.read_tenant)).retention_days)


@routes.add("PUT", "/v1/retention", body=Retention, reply=Retention)
async def put_retention(call: Call) -> Retention:
    """Have conversations erased once idle for this long, and callers' facts and dead letters once this old."""
    retention = await call.body(Retention)
    await call.run(tenants.set_retention, retention.days)
    return retention


@routes.add("DELETE", "/v1/users/{user}", reply=Erased)
async def erase_user(call: Call) -> Erased:
    """Erase a user's conversations, facts and dead letters. Safe to repeat."""
    return Erased(await call.worker.eraser.erase_user(call.scope, call.path("user")))


@routes.add("GET", "/v1/export", reply=ExportedConversation, media=JSON_LINES)
async def export_conversations(call: Call) -> web.StreamResponse:
    """Every conversation with its messages, one on each line."""
    export = Export()
    piece = await call.run(export.read)
    response = web.StreamResponse(headers={"Content-Type": JSON_LINES})
    try:
        await response.prepare(call.request)
        while piece is not None:
            await response.write(piece)
            piece = await call.run(export.read)
    except Exception as error:
        # The status has been sent. Only a broken connection tells the caller that the export is incomplete.
        log.warning("An export was cut off: %s", type(error).__name__)
        if call.request.transport:
            call.request.transport.abort()
    return response
