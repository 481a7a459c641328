"""Each feature through each interface, on a conversation of 200 messages and on one of 20,000. One call at a time."""

import asyncio
import itertools
import os
import subprocess
import sys
import time
from functools import cache, partial
from typing import get_args

import urllib3
from langchain.agents import create_agent
from langchain_core.language_models import FakeListChatModel

from benchmarks.measure import median_ms, print_table, stored_bytes
from benchmarks.stacks import stack
from benchmarks.workload import messages
from ctxstream.client import Client
from ctxstream.client.langchain import CtxstreamMiddleware
from ctxstream.client.openai_agents import CtxstreamSession
from ctxstream.models.context import Format
from ctxstream.models.policy import Mode

LENGTHS = (200, 20_000)
REPEATS = 200
QUESTION = "What did I tell you earlier about the broken printer?"
SCHEMA = {"type": "object", "properties": {f"field{n}": {"type": "string", "description": "A value"} for n in range(5)}}
TOOLS = [{"type": "function", "function": {"name": f"tool{n}", "parameters": SCHEMA}} for n in range(20)]
numbers = itertools.count()


@cache
def script(name):
    """Every conversation gets the same messages."""
    return itertools.cycle(messages("turns", 4000))


def filled(client, length, policy=None):
    name, history = f"c{next(numbers)}", messages(length, length)
    for start in range(0, length, 1000):
        client.append(name, history[start : start + 1000], user=name, policy=policy, publish=False)
    while client.conversation(name).pending:
        time.sleep(0.05)
    return name


def bytes_per_turn(client, length, conversations=20, turns=200):
    names = [filled(client, length) for _ in range(conversations)]
    before = stored_bytes(url := os.environ["CTXSTREAM_DATABASE_URL"])
    for _, name in itertools.product(range(turns), names):
        client.turn(name, next(script(name)))
    return (stored_bytes(url) - before) / (conversations * turns)


def cases(client, http):
    """Yields a label, a policy, a function of the conversation's id, and how often to call it."""

    def turn(**options):
        return lambda name: client.turn(name, next(script(name)), **options)

    def command(*arguments):
        return lambda name: subprocess.run(
            [sys.executable, "-m", "ctxstream", *(each.format(name) for each in arguments)],
            check=True,
            capture_output=True,
        )

    def plain_turn(name):
        http("POST", f"/v1/conversations/{name}/messages", json={"messages": [next(script(name))], "context": {}})

    def edit(name):
        client.edit(name, client.append(name, next(script(name))).ids[0], content="Changed.")

    def explain(name):
        http("GET", f"/v1/contexts/{client.context(name).id}/explanation")

    async def session_turn(name):
        session = sessions.setdefault(name, CtxstreamSession(name))
        await session.get_items()
        await session.add_items([next(script(name)), next(script(name))])

    def agent_turn(name):
        agent.invoke({"messages": [next(script(name))]}, {"configurable": {"thread_id": name}})
        next(script(name))

    sessions, loop = {}, asyncio.Runner()
    agent = create_agent(FakeListChatModel(responses=["Noted."]), middleware=[CtxstreamMiddleware()])
    yield "HTTP: a turn", None, plain_turn, REPEATS
    for mode in get_args(Mode):
        client.set_policy(mode, mode=mode, budget=2_000_000 if mode == "full" else None)
        yield f"SDK: a turn in `{mode}`", mode, turn(), 10 if mode == "full" else REPEATS
    for format in get_args(Format)[1:]:
        yield f"SDK: a turn as `{format}`", None, turn(format=format), REPEATS
    yield "SDK: a turn with 20 tools", None, turn(tools=TOOLS), REPEATS
    yield "SDK: a turn with a 100 kB attachment", None, turn(attachments=[QUESTION * 2000]), 20
    yield "SDK: a context with recall", None, partial(client.context, input=QUESTION), REPEATS
    yield "SDK: append, then edit", None, edit, 30
    yield "SDK: append, then pop", None, lambda name: (client.append(name, next(script(name))), client.pop(name)), 30
    yield "SDK: the state", None, client.conversation, 30
    yield "SDK: 100 messages", None, partial(client.messages, after=100, limit=100), 30
    yield "SDK: a context, then its rebuild", None, lambda name: client.past_context(client.context(name).id), 30
    yield "Console: a context, then its explanation", None, explain, 30
    yield "Agents SDK session: get, then add", None, lambda name: loop.run(session_turn(name)), 30
    yield "LangChain agent: a turn", None, agent_turn, 30
    yield "CLI: `context`", None, command("context", "{}"), 3
    yield "CLI: `verify`", None, command("verify", "--tenant", "default", "--conversation", "{}"), 1
    yield "SDK: erase", None, client.erase_conversation, 1
    loop.close()


def main():
    with stack() as running:
        os.environ.update(running.environment, OPENAI_AGENTS_DISABLE_TRACING="1", LANGSMITH_TRACING="false")
        pool, client = urllib3.PoolManager(headers={"Authorization": f"Bearer {running.api_key}"}), Client()

        def http(method, path, **options):
            if (response := pool.request(method, running.url + path, **options)).status != 200:
                raise SystemExit(response.data)

        def rows():
            for label, policy, action, repeats in cases(client, http):
                if len(sys.argv) < 2 or sys.argv[1] in label:
                    actions = [partial(action, filled(client, length, policy)) for length in LENGTHS]
                    small, large = median_ms(actions, repeats)
                    yield label, f"{small:,.1f}", f"{large:,.1f}", f"{large / small:.2f}"

        median_ms([lambda: client.turn("warm-up", next(script("warm-up")))], 4000)
        print_table(["Median ms", "200 messages", "20,000 messages", "Ratio"], rows())
        if len(sys.argv) < 2:
            print("\nBytes in Postgres per turn:", *(f"{bytes_per_turn(client, length):,.0f}" for length in LENGTHS))


if __name__ == "__main__":
    main()
