"""The `context_request` tool: its schema, and the answer to a call of it."""

from typing import Any

from sqlalchemy import Connection

from ctxstream.core.search.context_request import ANSWER_TOKENS, answer, excerpts
from ctxstream.models.errors import InvalidInput
from ctxstream.models.recall import MOST_MESSAGES, TOOL, RecallReply, RecallRequest
from ctxstream.server.routing import Call, Routes
from ctxstream.store import history
from ctxstream.store.conversations import read_state
from ctxstream.store.scope import Scope

routes = Routes()


@routes.add("GET", "/v1/tools/context_request", reply=dict[str, Any])
async def get_recall_tool(call: Call) -> dict[str, Any]:
    """The tool by which a model asks for earlier messages, in OpenAI's format."""
    return TOOL


@routes.add("POST", "/v1/conversations/{id}/recall", body=RecallRequest, reply=RecallReply)
async def recall_messages(call: Call) -> RecallReply:
    """Answer a call of `context_request`: earlier messages by id, by a range of seqs, or by a query."""
    return await answer_request(call, call.path("id"), await call.body(RecallRequest))


async def answer_request(call: Call, conversation: str, request: RecallRequest) -> RecallReply:
    if not (request.ids or request.first or request.last or request.query):
        raise InvalidInput("give `query`, `ids`, or `first` and `last`")
    if request.first and request.last and request.last < request.first:
        raise InvalidInput("is before `first`", field="last")
    state = await call.run(read_state, conversation)
    if request.ids or not request.query:
        return await call.run(_read, conversation, request)
    scope, retriever = call.scope, call.worker.services.retriever
    found = await retriever.search(scope.tenant, scope.key(conversation), state.version, request.query, ANSWER_TOKENS)
    first, last = request.first or 1, request.last or history.NEWEST
    return answer((quote, False) for quote in found if first <= quote.seq <= last)


def _read(connection: Connection, scope: Scope, conversation: str, request: RecallRequest) -> RecallReply:
    key = scope.key(conversation)
    if request.ids:
        entries = history.current_entries(history.read_ids(connection, [(key, name) for name in request.ids])[key])
    else:
        page = history.read_page(connection, key, (request.first or 1) - 1, MOST_MESSAGES)
        entries = [entry for entry in page if entry.seq <= (request.last or history.NEWEST)]
    return answer(excerpts(entries, request.offset or 0))
