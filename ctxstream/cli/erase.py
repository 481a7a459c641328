"""`erase`."""

from typing import Annotated, Literal

from typer import Argument, Option, confirm

from ctxstream.cli.connection import connect
from ctxstream.cli.terminal import counted, say


def erase(
    kind: Annotated[Literal["conversation", "user", "tenant"], Argument(help="A tenant needs the admin key.")],
    id: str,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask.")] = False,
) -> None:
    """Erase a conversation, a user or a tenant for good."""
    client = connect()
    if not yes:
        confirm(f"Erase the {kind} {id!r} for good?", abort=True, err=True)
    erasers = {"conversation": client.erase_conversation, "user": client.erase_user, "tenant": client.erase_tenant}
    say(f"Erased the {kind} {id}: {counted(erasers[kind](id).conversations, 'conversation')}.")
