"""Times one contender, and prints the result as JSON. Usage: driver NAME DATABASE_URL CLIENTS PROCESSES SECONDS

A round fills fresh conversations with 170 messages, untimed, and then takes 60 turns in each, or fewer if a system
is too slow for that. Rounds repeat until the time is used. The first only warm up.
"""

import asyncio
import inspect
import json
import multiprocessing
import os
import secrets
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import uvloop

from benchmarks.measure import busy_seconds, figures, stored_bytes
from benchmarks.peers.contenders import BUDGET, CONTENDERS
from benchmarks.workload import messages, recount

FILLED, TURNS, CHECK_EVERY = 170, 60, 10


class Clients:
    """The conversations of one process."""

    def __init__(self, name, url, create):
        self.contender = CONTENDERS[name](url)
        self.is_async = inspect.iscoroutinefunction(self.contender.turn)
        self.loop, self.threads = uvloop.new_event_loop(), ThreadPoolExecutor(32)
        self._each(self.contender.open, [(create,)])

    def fill(self, prefix, seeds, turns):
        self.scripts = {f"{prefix}-{seed}": messages(seed, FILLED + turns) for seed in seeds}
        self._each(self.contender.fill, [(name, script[:FILLED]) for name, script in self.scripts.items()])

    def talk(self):
        self.latencies, self.samples = [], []
        self._each(self._talk_async if self.is_async else self._talk, self.scripts.items())

    def check(self):
        sizes = []
        for message, prompt in self.samples:
            plain = self.contender.plain(prompt)
            sizes.append(recount(plain))
            if not plain[-1]["content"].endswith(message["content"]) or sizes[-1] > BUDGET:
                raise SystemExit(f"A prompt of {sizes[-1]} tokens is over the budget or lacks the new message.")
        return self.latencies, sizes

    async def _talk_async(self, conversation, script):
        for message in script[FILLED:]:
            self._note(time.perf_counter(), message, await self.contender.turn(conversation, message))

    def _talk(self, conversation, script):
        for message in script[FILLED:]:
            self._note(time.perf_counter(), message, self.contender.turn(conversation, message))

    def _note(self, start, message, prompt):
        self.latencies.append(time.perf_counter() - start)
        if len(self.latencies) % CHECK_EVERY == 1:
            self.samples.append((message, prompt))

    def _each(self, work, jobs):
        async def together():
            await asyncio.gather(*(work(*job) for job in jobs))

        if self.is_async:
            self.loop.run_until_complete(together())
        else:
            list(self.threads.map(lambda job: work(*job), jobs))


def serve(pipe, *arguments):
    clients = Clients(*arguments)
    pipe.send(None)
    while True:
        method, *arguments = pipe.recv()
        pipe.send(getattr(clients, method)(*arguments))


def main(name, url, clients, processes, seconds):
    pipes = []
    for number in range(processes):
        ours, theirs = multiprocessing.Pipe()
        multiprocessing.Process(target=serve, args=(theirs, name, url, number == 0), daemon=True).start()
        theirs.close()
        ours.recv()
        pipes.append(ours)

    def everywhere(command):
        for number, pipe in enumerate(pipes):
            pipe.send(command(number))
        return [pipe.recv() for pipe in pipes]

    prefix, rounds = secrets.token_hex(4), iter(range(10_000))

    def one_round(turns):
        first = next(rounds) * clients
        everywhere(lambda number: ("fill", prefix, range(first + number, first + clients, processes), turns))
        before = (time.perf_counter(), busy_seconds(), stored_bytes(url))
        start = time.perf_counter()
        everywhere(lambda _: ("talk",))
        elapsed, cpu = time.perf_counter() - start, busy_seconds() - before[1]
        return elapsed, cpu, stored_bytes(url) - before[2], everywhere(lambda _: ("check",))

    per_turn = one_round(6)[0] / 6
    turns = max(10, min(TURNS, int(seconds / per_turn)))
    warmed = per_turn * TURNS
    while warmed < seconds:
        warmed += one_round(TURNS)[0]
    done = []
    while sum(each[0] for each in done) < seconds:
        done.append(one_round(turns))
    elapsed, cpu, grown = (sum(each[column] for each in done) for column in range(3))
    latencies = [latency for each in done for part, _ in each[3] for latency in part]
    result = figures(latencies, elapsed, cpu) | {
        "bytes": grown / len(latencies),
        "tokens": statistics.mean(size for each in done for _, sizes in each[3] for size in sizes),
    }
    print(json.dumps(result), flush=True)


if __name__ == "__main__":
    os.environ.update(OPENAI_AGENTS_DISABLE_TRACING="1", LANGSMITH_TRACING="false", LANGCHAIN_TRACING_V2="false")
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4]), float(sys.argv[5]))
