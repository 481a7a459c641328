"""`context`."""

from typing import Annotated

from typer import Argument, Option

from ctxstream.cli.connection import connect
from ctxstream.cli.prompts import print_context
from ctxstream.cli.terminal import print_json
from ctxstream.models.context import Format


def context(
    id: Annotated[str, Argument(help="The conversation.")],
    input: Annotated[str | None, Option(help="A user's message to build the prompt for. It is not stored.")] = None,
    budget: Annotated[int | None, Option(help="Tokens, in place of the policy's budget.")] = None,
    format: Annotated[Format, Option(help="The provider's format.")] = "openai",
    policy: Annotated[str | None, Option(help="In place of the conversation's policy.")] = None,
    json: Annotated[bool, Option("--json", help="Print the context as the HTTP API returns it.")] = False,
) -> None:
    """Print a conversation's prompt."""
    with connect() as client:
        client.conversation(id)  # A mistyped id is an error, not an empty prompt.
        built = client.context(id, input or (), budget=budget, format=format, policy=policy)
    if json:
        print_json(built)
    else:
        print_context(built)
