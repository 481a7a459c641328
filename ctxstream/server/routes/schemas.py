"""The descriptions of the two ways in."""

from functools import cache
from typing import Any

import msgspec

from ctxstream.models.codec import encode
from ctxstream.models.events import AnyEvent
from ctxstream.server.openapi import describe
from ctxstream.server.routing import Call, Routes

routes = Routes()


@routes.add("GET", "/openapi.json", reply=dict[str, Any], access="public")
async def get_openapi(call: Call) -> bytes:
    """This description of the HTTP API."""
    return _openapi()


@routes.add("GET", "/events.schema.json", reply=dict[str, Any], access="public")
async def get_event_schema(call: Call) -> bytes:
    """The JSON Schema of the values on the event topic."""
    return _event_schema()


@cache
def _openapi() -> bytes:
    from ctxstream.server.app import ROUTES  # That list includes this module's routes.

    return encode(describe(ROUTES))


@cache
def _event_schema() -> bytes:
    return encode({"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(AnyEvent)})
