"""What the framework adapters share."""

from typing import Any

from ctxstream.client.exchange import Steps
from ctxstream.client.operations import Operations
from ctxstream.models import limits
from ctxstream.models.errors import NotFound
from ctxstream.models.messages import Message


def tool(name: str, description: str, parameters: dict[str, Any] | None = None) -> dict[str, Any]:
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters or {}}}


def reserving(instructions: str | None) -> list[dict[str, Any]]:
    """Room for the instructions that a framework sends itself: a tool counts against the budget, yet is not shown."""
    return [tool("instructions", instructions)] if instructions else []


def stored(client: Operations, conversation: str, count: int | None) -> Steps[list[Message]]:
    """The newest `count` originals, or all. A conversation that has not begun has none."""
    try:
        if count is None:
            return (yield from Operations.messages(client, conversation))
        return (yield from Operations.latest(client, conversation, count))
    except NotFound:
        return []


def store(
    client: Operations, conversation: str, messages: list[Message], user: str | None, policy: str | None
) -> Steps[None]:
    for start in range(0, len(messages), limits.BATCH_MESSAGES):
        batch = messages[start : start + limits.BATCH_MESSAGES]
        yield from Operations.append(client, conversation, batch, user=user, policy=policy, publish=False)
