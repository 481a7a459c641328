"""The `context_request` tool, by which a model asks for earlier messages."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from ctxstream.models.api import Request
from ctxstream.models.names import Id

TOOL_NAME = "context_request"
MOST_MESSAGES = 100

Seq = Annotated[int, Meta(ge=0, lt=2**31)]


class RecallRequest(Request):
    """Models fill unused arguments with null or empty values, so those count as absent."""

    ids: Annotated[list[Id], Meta(max_length=MOST_MESSAGES)] | None = None
    first: Seq | None = None
    last: Seq | None = None
    query: str | None = None
    offset: Seq | None = None


class RecallReply(Struct):
    text: str  # The tool's result.
    messages: list[dict[str, Any]]  # What it quotes: `seq`, `id`, `speaker`, `created_at` and `content`.


TOOL: dict[str, Any] = {
    "type": "function",
    "function": {
        "name": TOOL_NAME,
        "description": "Fetch earlier messages of this conversation that are no longer shown, word for word. "
        "Give a query, message ids, or a range.",
        "parameters": {
            "type": "object",
            "properties": {
                "query": {"type": "string", "description": "Words that the messages are likely to contain."},
                "ids": {"type": "array", "items": {"type": "string"}, "description": "Message ids."},
                "first": {"type": "integer", "description": "Start of a range; the oldest message is 1."},
                "last": {"type": "integer", "description": "End of the range, inclusive."},
                "offset": {"type": "integer", "description": "Character to resume at in a message that was cut."},
            },
            "additionalProperties": False,
        },
    },
}
