"""Shows a context to a person."""

import textwrap
from typing import Any

import msgspec

from ctxstream.cli.terminal import counted, print_table, say
from ctxstream.models.context import Context
from ctxstream.models.messages import Message

_COLOURS = {"system": "magenta", "developer": "magenta", "user": "cyan", "assistant": "green"}


def headline(context: Context) -> str:
    model = f", model {context.model}" if context.model else ""
    size = f"{counted(len(context.messages), 'message')}, {context.tokens:,} of {context.budget:,} tokens"
    return f"{context.conversation}, version {context.version}: {context.mode}{model}, {size}"


def print_context(context: Context) -> None:
    say(headline(context), "bold")
    system = [{"role": "system", "content": context.system}] if context.system else []
    for message in system + context.messages:
        role = message.get("role") or message.get("type", "")
        name = f" ({message['name']})" if "role" in message and message.get("name") else ""
        say(f"\n{role}{name}", f"bold {_COLOURS.get(role, 'yellow')}")
        say(textwrap.indent(readable(message), "  "))  # Indented, so that no line of it can pose as a role.
    say("")
    rows = ((block.name, f"{block.tokens:,}", block.items, block.omitted, block.note) for block in context.blocks)
    print_table(("Block", "Tokens", "Items", "Left out", "Note"), rows)


def readable(value: Message | list[Any] | str | None) -> str:
    """The text of a message or a part in any provider's format. Pictures and the like appear by their type."""
    if isinstance(value, list):
        return "\n".join(filter(None, map(readable, value)))
    if not isinstance(value, dict):
        return str(value or "")
    call = value.get("function", value)
    if "name" in call and ("arguments" in call or "input" in call):
        arguments = call.get("arguments", call.get("input"))
        return f"{call['name']}({arguments if isinstance(arguments, str) else msgspec.json.encode(arguments).decode()})"
    text = readable([value.get(key) for key in ("text", "content", "output", "refusal", "tool_calls")])
    return text or (f"[{value['type']}]" if "type" in value else "")
