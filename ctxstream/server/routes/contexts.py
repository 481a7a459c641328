"""Contexts that were handed out, and the summaries behind them."""

from typing import Annotated

import msgspec

from ctxstream.audit import rebuild
from ctxstream.models.audit import ContextPage, Explanation, SummaryPage
from ctxstream.models.context import Context
from ctxstream.models.names import Id
from ctxstream.server.routing import Call, Limit, Page, Routes
from ctxstream.store import contexts

routes = Routes()


class ContextQuery(Page):
    at: Id | None = None
    newest_first: bool = False


class SummaryQuery(msgspec.Struct):
    after: Annotated[int, msgspec.Meta(ge=0, lt=2**31)] = 0
    limit: Limit = 100


@routes.add("GET", "/v1/contexts/{id}", reply=Context)
async def get_context(call: Call) -> bytes:
    """A context that was handed out, rebuilt byte for byte."""
    return await call.run(rebuild.past_context, call.path("id"))


@routes.add("GET", "/v1/contexts/{id}/explanation", reply=Explanation)
async def explain_context(call: Call) -> Explanation:
    """What became of each message and why, and the prompt by block."""
    return await call.run(rebuild.explanation, call.path("id"))


@routes.add("GET", "/v1/conversations/{id}/contexts", query=ContextQuery, reply=ContextPage)
async def list_contexts(call: Call) -> ContextPage:
    """The contexts that were handed out. `at` finds the one of a version, or the last one by a time."""
    query, conversation = call.query(ContextQuery), call.path("id")
    if query.at:
        return ContextPage([await call.run(contexts.find_context, conversation, query.at)], None)
    return await call.run(contexts.list_contexts, conversation, query.after, query.limit, query.newest_first)


@routes.add("GET", "/v1/conversations/{id}/summaries", query=SummaryQuery, reply=SummaryPage)
async def list_summaries(call: Call) -> SummaryPage:
    """Every summary that the conversation has had, oldest first."""
    query = call.query(SummaryQuery)
    return await call.run(contexts.list_summaries, call.path("id"), query.after, query.limit)
