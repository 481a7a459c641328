"""A tenant's documents."""

import asyncio
from typing import Any

from ctxstream.core.search.chunking import chunk
from ctxstream.models.api import DocumentInfo, DocumentPage, DocumentRequest
from ctxstream.server.routing import Call, Page, Routes
from ctxstream.store import documents
from ctxstream.store.changes import Change

routes = Routes()

_ONE = "/v1/documents/{id}"


@routes.add("GET", "/v1/documents", query=Page, reply=DocumentPage)
async def list_documents(call: Call) -> DocumentPage:
    """The tenant's documents, by id, without their text."""
    page = call.query(Page)
    return await call.run(documents.list_documents, page.after or "", page.limit)


@routes.add("GET", _ONE, reply=DocumentInfo)
async def get_document(call: Call) -> DocumentInfo:
    """One document, with its text."""
    return await call.run(documents.get_document, call.path("id"))


@routes.add("PUT", _ONE, body=DocumentRequest, reply=DocumentInfo)
async def put_document(call: Call) -> Any:
    """Add or replace a text or Markdown document."""
    request = await call.body(DocumentRequest)
    return await _write(call, documents.put_document, request, await asyncio.to_thread(chunk, request.text))


@routes.add("DELETE", _ONE)
async def delete_document(call: Call) -> None:
    """Delete a document and every version of its chunks."""
    await _write(call, documents.delete_document)


async def _write(call: Call, work: Any, *args: Any) -> Any:
    document = call.path("id")
    change = Change("documents", call.scope.tenant, document)
    return await call.worker.services.changes.write(change, work, call.scope, document, *args)
