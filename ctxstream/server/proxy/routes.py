"""`POST /v1/chat/completions`, and the route by which it reaches a conversation's owner."""

from contextlib import suppress
from typing import Any

import msgspec
from aiohttp import web

from ctxstream.models.errors import CtxstreamError
from ctxstream.models.proxy import SyncReply, SyncRequest
from ctxstream.server.proxy.answering import Answering, Synced, serve_stored
from ctxstream.server.proxy.client import Client, HungUp, error_body, openai_error
from ctxstream.server.proxy.request import Asked, ChatHeaders, ChatRequest
from ctxstream.server.proxy.syncing import sync
from ctxstream.server.proxy.upstream import UpstreamError, UpstreamFailed
from ctxstream.server.routing import Call, Routes

routes = Routes()

_CLIENT_CLOSED = 499


@routes.add("POST", "/v1/conversations/{id}/sync", body=SyncRequest, reply=SyncReply)
async def sync_messages(call: Call) -> bytes:
    """Store what is new in a resent history, retract what it left behind, and build the context."""
    return await sync(call, call.path("id"), await call.body(SyncRequest))


@routes.add(
    "POST", "/v1/chat/completions", body=ChatRequest, headers=ChatHeaders, reply=dict[str, Any], on_error=openai_error
)
async def create_chat_completion(call: Call) -> web.StreamResponse:
    """OpenAI's Chat Completions, for the conversation that the header `X-Conversation-Id` names."""
    asked = Asked(call, await call.body(dict[str, Any]))
    call.worker.upstream.require()
    client = Client(call.request)
    try:
        return await _complete(call, asked, client)
    except HungUp:
        return web.Response(status=_CLIENT_CLOSED) if client.stream is None else client.stream
    except Exception:
        if client.stream is not None and call.request.transport:
            call.request.transport.close()  # An error's head cannot follow the stream's.
        raise


async def _complete(call: Call, asked: Asked, client: Client) -> web.StreamResponse:
    synced = msgspec.json.decode(await sync(call, asked.conversation, asked.sync), type=Synced)
    if synced.context is None:
        return await serve_stored(asked, client, synced.reply or {})
    try:
        return await Answering(call, asked, client, synced, synced.context).run()
    except UpstreamError as error:
        response, event = error.response(), _as_event(error)
    except CtxstreamError as error:
        response, event = openai_error(error), error_body(error)
    if client.stream is not None:
        return await client.send([event])
    response.headers["X-Context-Id"] = client.headers["X-Context-Id"]
    return response


def _as_event(error: UpstreamError) -> bytes:
    """Once a stream has begun, an SDK knows an error only by its shape."""
    with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        if (body := msgspec.json.decode(error.body, type=dict[str, Any])).get("error"):
            return msgspec.json.encode(body)
    return error_body(UpstreamFailed(f"the model provider answered with status {error.status}"))
