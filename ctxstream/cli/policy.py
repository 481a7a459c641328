"""`policy`."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from ctxstream.cli.connection import connect
from ctxstream.cli.files import located, read_settings
from ctxstream.cli.terminal import print_json, print_table, say
from ctxstream.models.errors import InvalidInput, NotFound
from ctxstream.models.names import DEFAULT_POLICY
from ctxstream.models.policy import Mode, Preset

app = Typer(help="Manage the policies that decide what goes into a context.", no_args_is_help=True)


@app.command("list")
def list_() -> None:
    """List the policies."""
    policies = connect().policies()
    rows = ((one.name, one.version, one.policy.mode, one.policy.token_budget, one.policy.model) for one in policies)
    print_table(("Policy", "Version", "Mode", "Budget", "Model"), rows)


@app.command()
def show(name: Annotated[str, Argument()] = DEFAULT_POLICY) -> None:
    """Print a policy's settings, as a file that `policy set` reads."""
    print_json(connect().policy(name).policy)


@app.command("set")
def set_(
    name: str,
    file: Annotated[Path | None, Argument(help="Settings in JSON or TOML. The options win over it.")] = None,
    preset: Annotated[Preset | None, Option()] = None,
    mode: Annotated[Mode | None, Option()] = None,
    budget: Annotated[int | None, Option(help="Tokens.")] = None,
    model: Annotated[str | None, Option()] = None,
) -> None:
    """Store a new version of a policy. Settings that are not given take their defaults."""
    options = {"preset": preset, "mode": mode, "budget": budget, "model": model}
    given = {key: value for key, value in options.items() if value is not None}
    if not file and not given:
        raise InvalidInput("give a file of settings, or an option such as --mode")
    with located(file) if file else nullcontext():
        stored = connect().set_policy(name, **(read_settings(file) if file else {}) | given)
    say(f"{name} is at version {stored.version}: {stored.policy.mode}, {stored.policy.token_budget:,} tokens.")


@app.command()
def rollout(
    name: str,
    to: Annotated[str | None, Option(help="The new policy.")] = None,
    percent: Annotated[float | None, Option(min=0, max=100, help="The share of users that get it.")] = None,
) -> None:
    """Send a share of a policy's users to another policy, or show the rollout."""
    client = connect()
    client.policy(name)
    if percent is not None:
        client.set_rollout(name, to=to or client.rollout(name).to, percent=percent)
    elif to:
        raise InvalidInput("--to needs --percent")
    try:
        current = client.rollout(name)
    except NotFound:
        say(f"{name} has no rollout.")
    else:
        say(f"{current.percent:g}% of the users of {name} get {current.to}.")


@app.command()
def rollback(name: str) -> None:
    """End a rollout: all users get the policy itself again."""
    connect().delete_rollout(name)
    say(f"All users of {name} get {name}.")
