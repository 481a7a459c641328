"""One tenant's latency while another floods past its limit and its summarizer hangs.

    python -m benchmarks.noisy_tenant [--seconds 15] [--rounds 3]

The quiet tenant appends a message and takes its context at a fixed rate; a turn is timed from when it was due. Quiet
and noisy phases alternate. The flood comes from another process, over connections that each retry at once.
"""

import argparse
import asyncio
import itertools
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import aiohttp

from benchmarks.measure import percentile, print_table
from benchmarks.stacks import stack
from benchmarks.workload import messages
from ctxstream.client import Client
from ctxstream.models.api import TenantLimits
from tests.fake_llm import FakeLLM, Reply

HANGS = "quokka"
CONVERSATIONS = 50
POOL = messages(1, 1000)


def session(url, key):
    connector = aiohttp.TCPConnector(limit=0)
    return aiohttp.ClientSession(url, headers={"Authorization": f"Bearer {key}"}, connector=connector)


async def converse(url, key, seconds, rate, phase):
    """Returns each turn's milliseconds."""

    async def turn(number, due):
        await asyncio.sleep(due - time.monotonic())
        request = {"messages": [POOL[(2 * number + number // CONVERSATIONS) % len(POOL)]], "context": {}}
        async with http.post(f"/v1/conversations/{phase}-{number % CONVERSATIONS}/messages", json=request) as reply:
            await reply.read()
            reply.raise_for_status()
        return (time.monotonic() - due) * 1000

    async with session(url, key) as http:
        start = time.monotonic() + 0.5
        return await asyncio.gather(*(turn(number, start + number / rate) for number in range(int(seconds * rate))))


def flood(url, key, seconds, connections):
    statuses, numbers, end = Counter(), itertools.count(), time.monotonic() + seconds

    async def hammer(http):
        while time.monotonic() < end:
            request = {"messages": [POOL[0]], "context": {}}
            async with http.post(f"/v1/conversations/flood-{next(numbers) % 500}/messages", json=request) as reply:
                await reply.read()
                statuses[reply.status] += 1

    async def run():
        async with session(url, key) as http:
            await asyncio.gather(*(hammer(http) for _ in range(connections)))

    asyncio.run(run())
    return statuses


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=15, help="of each phase")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--rate", type=int, default=100, help="the quiet tenant's turns a second")
    parser.add_argument("--limit", type=int, default=600, help="the noisy tenant's requests a minute")
    parser.add_argument("--connections", type=int, default=64, help="of the flood")
    options = parser.parse_args()

    llm = FakeLLM(lambda request: Reply("They made plans.", hold=HANGS in request.text), record=False)
    with llm, stack(**llm.environment) as running, ProcessPoolExecutor(1, get_context("spawn")) as other_process:
        url, quiet = running.url, Client(running.url, running.api_key, admin_key=running.admin_key)
        quiet.set_policy("default", budget=2000)
        noisy_key = quiet.create_tenant("noisy").api_key
        noisy = Client(url, noisy_key)
        other_process.submit(flood, url, noisy_key, 0, 0).result()
        asyncio.run(converse(url, running.api_key, 2, options.rate, "warm"))

        times, statuses = {"quiet": [], "noisy": []}, Counter()
        for number in range(options.rounds):
            times["quiet"] += asyncio.run(converse(url, running.api_key, options.seconds, options.rate, f"q{number}"))
            quiet.set_limits("noisy", TenantLimits())
            for stuck in range(20):
                history = [{"role": "user", "content": HANGS}, *POOL[1:150]]
                noisy.append(f"stuck-{number}-{stuck}", history, publish=False)
            quiet.set_limits("noisy", TenantLimits(requests_per_minute=options.limit))
            flooding = other_process.submit(flood, url, noisy_key, options.seconds + 0.5, options.connections)
            times["noisy"] += asyncio.run(converse(url, running.api_key, options.seconds, options.rate, f"n{number}"))
            statuses += flooding.result()
        summarized = sum(bool(quiet.conversation(f"n0-{number}").summary) for number in range(CONVERSATIONS))

    rows = [(phase, len(ms), *(f"{percentile(ms, share):.1f}" for share in (0.5, 0.99))) for phase, ms in times.items()]
    print_table(("The other tenant is", "Turns", "p50 ms", "p99 ms"), rows)
    print(f"\np99 grew {percentile(times['noisy'], 0.99) / percentile(times['quiet'], 0.99):.2f} times.")
    print(f"The flood's replies by status: {dict(statuses)}")
    print(f"Conversations of the quiet tenant that were summarized in the first noisy phase: {summarized}")


if __name__ == "__main__":
    main()
