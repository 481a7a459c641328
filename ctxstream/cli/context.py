"""`context`."""

from typing import Annotated

from typer import Argument, Option

from ctxstream.cli.connection import connect
from ctxstream.cli.prompts import print_context
from ctxstream.cli.terminal import print_json, print_table, say
from ctxstream.models.audit import Explanation
from ctxstream.models.context import Format
from ctxstream.models.errors import InvalidInput


def context(
    id: Annotated[str, Argument(help="The conversation.")],
    at: Annotated[str | None, Option(help="A version or a time (UTC by default): the prompt handed out then.")] = None,
    explain: Annotated[bool, Option("--explain", help="Say what became of each message, and why.")] = False,
    input: Annotated[str | None, Option(help="A user's message to build the prompt for. It is not stored.")] = None,
    budget: Annotated[int | None, Option(help="Tokens, in place of the policy's budget.")] = None,
    format: Annotated[Format | None, Option(help="The provider's format; openai by default.")] = None,
    policy: Annotated[str | None, Option(help="In place of the conversation's policy.")] = None,
    json: Annotated[
        bool, Option("--json", help="Print the context, or its explanation, as the HTTP API does.")
    ] = False,
) -> None:
    """Print a conversation's prompt, as it is now or as it was."""
    if at is not None and (input or budget or format or policy):
        raise InvalidInput("--at shows a prompt as it was, so it takes no --input, --budget, --format or --policy")
    with connect() as client:
        if at is not None:
            built = client.past_context(client.contexts(id, at=at).contexts[0].id)
        else:
            client.conversation(id)  # A mistyped id is an error, not an empty prompt.
            built = client.context(id, input or (), budget=budget, format=format or "openai", policy=policy)
        explanation = client.explanation(built.id) if explain else None
    if json:
        print_json(explanation or built)
        return
    print_context(built)
    if explanation:
        _print_fates(explanation)


def _print_fates(explanation: Explanation) -> None:
    say(f"\nHanded out at {explanation.time}, under {explanation.policy}, version {explanation.policy_version}.")
    rows = (
        (one.first_seq if one.first_seq == one.last_seq else f"{one.first_seq}-{one.last_seq}", one.fate, one.reason)
        for one in explanation.fates
    )
    print_table(("Messages", "Fate", "Why"), rows)
