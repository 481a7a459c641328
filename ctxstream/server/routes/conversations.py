"""Messages, contexts and the state of conversations."""

from typing import Annotated, Any

import msgspec

from ctxstream.models.api import (
    Accepted,
    AppendReply,
    AppendRequest,
    Changed,
    ConversationPage,
    ConversationState,
    Erased,
    MessagePage,
)
from ctxstream.models.context import Context, ContextOptions
from ctxstream.models.messages import Message
from ctxstream.models.names import Id
from ctxstream.server import conversations
from ctxstream.server.routing import Call, Limit, Page, Routes, json_response
from ctxstream.store.conversations import list_states, read_messages, read_state

routes = Routes()

_ONE = "/v1/conversations/{id}"


class ConversationQuery(Page):
    user: Id | None = None


class MessageQuery(msgspec.Struct):
    after: Annotated[int, msgspec.Meta(ge=0, lt=2**31 - 2000)] = 0
    limit: Limit = 100


@routes.add("POST", _ONE + "/messages", body=AppendRequest, reply={200: AppendReply, 202: Accepted})
async def append_messages(call: Call) -> Any:
    """Append messages, and get the context that includes them if `context` is given."""
    request = await call.body(AppendRequest)
    return json_response(await conversations.append(call, call.path("id"), request), 200 if request.wait else 202)


@routes.add("GET", _ONE + "/messages", query=MessageQuery, reply=MessagePage)
async def list_messages(call: Call) -> MessagePage:
    """The original messages after a seq."""
    query = call.query(MessageQuery)
    entries = await call.run(read_messages, call.path("id"), query.after, query.limit)
    return MessagePage([conversations.original(entry) for entry in entries])


@routes.add("PATCH", _ONE + "/messages/{message}", body=Message, reply=Changed)
async def edit_message(call: Call) -> bytes:
    """Replace the given keys of a message. A summary that covered it is redone."""
    return await conversations.edit(call, call.path("id"), call.path("message"), await call.body(dict[str, Any]))


@routes.add("DELETE", _ONE + "/messages/{message}", reply=Changed)
async def retract_message(call: Call) -> bytes:
    """Take a message out of the conversation. The audit record keeps it."""
    return await conversations.retract(call, call.path("id"), call.path("message"))


@routes.add("POST", _ONE + "/pop", reply=Changed)
async def pop_message(call: Call) -> bytes:
    """Retract the newest message, and return it."""
    return await conversations.retract(call, call.path("id"), None)


@routes.add("POST", _ONE + "/context", body=ContextOptions, reply=Context)
async def build_context(call: Call) -> bytes:
    """Build a prompt within the budget."""
    return await conversations.context(call, call.path("id"), await call.body(ContextOptions))


@routes.add("GET", _ONE, reply=ConversationState)
async def get_conversation(call: Call) -> ConversationState:
    """The conversation's version and summary, and whether background work is pending."""
    return await call.run(read_state, call.path("id"), call.worker.services.retriever.embeds)


@routes.add("DELETE", _ONE, reply=Erased)
async def erase_conversation(call: Call) -> bytes:
    """Erase the conversation and all that was derived from it."""
    return await conversations.erase(call, call.path("id"))


@routes.add("GET", "/v1/conversations", query=ConversationQuery, reply=ConversationPage)
async def list_conversations(call: Call) -> ConversationPage:
    """The tenant's conversations, by id."""
    query = call.query(ConversationQuery)
    states = await call.run(list_states, query.after, query.limit, query.user, call.worker.services.retriever.embeds)
    return ConversationPage(states, states[-1].id if len(states) == query.limit else None)
