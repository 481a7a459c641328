"""What is known about a user, across their conversations."""

from typing import Any

import msgspec

from ctxstream.models.api import FactList, FactRequest
from ctxstream.models.errors import InvalidInput
from ctxstream.models.memory import Fact
from ctxstream.server.routing import Call, Routes
from ctxstream.store import facts
from ctxstream.store.changes import Change

routes = Routes()

_FACTS = "/v1/users/{user}/facts"


class FactQuery(msgspec.Struct):
    history: bool = False


@routes.add("GET", _FACTS, query=FactQuery, reply=FactList)
async def list_facts(call: Call) -> FactList:
    """The current value of each key or, with `history`, the superseded ones too."""
    read = facts.fact_history if call.query(FactQuery).history else facts.current_facts
    return FactList(await call.run(read, call.path("user")))


@routes.add("POST", _FACTS, body=FactRequest, reply=Fact)
async def add_fact(call: Call) -> Any:
    """Set a fact. It supersedes the key's earlier values."""
    request = await call.body(FactRequest)
    if request.key.isspace():
        raise InvalidInput("is blank", field="key")
    return await _write(call, facts.add_fact, request)


@routes.add("DELETE", _FACTS + "/{key}")
async def delete_fact(call: Call) -> None:
    """Delete a key, with its history."""
    await _write(call, facts.delete_fact, call.path("key"))


async def _write(call: Call, work: Any, argument: object) -> Any:
    user = call.path("user")
    change = Change("facts", call.scope.tenant, user)
    return await call.worker.services.changes.write(change, work, call.scope, user, argument)
