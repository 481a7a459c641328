"""What the benchmarks share: a throwaway stack, the machine's CPU time, and percentiles."""

import itertools
import os
import statistics
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager

import psutil
import psycopg2


@contextmanager
def stack(workers=1, **environment):
    from ctxstream.local import Stack

    for name in [name for name in os.environ if name.startswith("CTXSTREAM_")]:
        del os.environ[name]
    with tempfile.TemporaryDirectory() as folder, Stack(folder, None, workers, environment) as running:
        yield running


@contextmanager
def service(**environment):
    """A client of the service at CTXSTREAM_URL, or else of a new stack with this environment."""
    import httpx

    with ExitStack() as cleanup:
        url, key = os.environ.get("CTXSTREAM_URL"), os.environ.get("CTXSTREAM_API_KEY")
        if not url:
            running = cleanup.enter_context(stack(**environment))
            url, key = running.url, running.api_key
        headers, hooks = {"Authorization": f"Bearer {key}"}, {"response": [httpx.Response.raise_for_status]}
        yield cleanup.enter_context(httpx.Client(base_url=url, headers=headers, timeout=120, event_hooks=hooks))


@contextmanager
def split_stack():
    """One window worker, and the summarizer as a process of its own, as in `docker-compose.yml`."""
    from ctxstream.local import Worker

    with stack(workers=0) as running, ExitStack() as cleanup:
        for role, port in (("window", int(running.url.rpartition(":")[2])), ("summarizer", None)):
            log = running.dir / "logs" / f"{role}.log"
            running.workers.append(cleanup.enter_context(Worker(running.worker_environment, port, role, log=log)))
        yield running


@contextmanager
def more_workers(running, how_many, role="all"):
    """Yields all workers that own partitions, once each of them does."""
    from ctxstream.local import Worker

    owners = "SELECT -abs(count(DISTINCT owner) - {}) FROM partitions".format
    with ExitStack() as cleanup:
        logs = [running.dir / "logs" / f"extra-{number}.log" for number in range(how_many)]
        extra = [cleanup.enter_context(Worker(running.worker_environment, None, role, log=log)) for log in logs]
        wait_for(running, owners(1 + how_many), 0)
        yield [running.workers[0], *extra]
    wait_for(running, owners(1), 0)


def connect(running):
    connection = psycopg2.connect(running.environment["CTXSTREAM_DATABASE_URL"])
    connection.autocommit = True
    return closing(connection)


def wait_for(running, query, at_least):
    """Returns each (time, value) that it saw."""
    seen = []
    with connect(running) as connection, connection.cursor() as cursor:
        while not seen or seen[-1][1] < at_least:
            time.sleep(0.05)
            cursor.execute(query)
            seen.append((time.perf_counter(), int(cursor.fetchone()[0])))
    return seen


def wait_for_summaries(running):
    wait_for(running, "SELECT -count(*) FROM jobs", 0)


def busy_seconds():
    """Of all processes, so that clients, Kafka and Postgres all count."""
    times = psutil.cpu_times()
    return times.user + times.system + times.nice + getattr(times, "irq", 0) + getattr(times, "softirq", 0)


def percentile(values, share):
    return sorted(values)[min(len(values) - 1, int(len(values) * share))]


def figures(latencies, elapsed, cpu):
    """From seconds, to a rate and to milliseconds a turn."""
    return {
        "rate": len(latencies) / elapsed,
        "median": statistics.median(latencies) * 1000,
        "p99": percentile(latencies, 0.99) * 1000,
        "cpu": cpu / len(latencies) * 1000,
    }


def median_ms(actions, repeats):
    """The actions take turns, so that a slow spell of the machine falls on all alike."""
    times = [[] for _ in actions]
    for _ in range(repeats):
        for action, own in zip(actions, times, strict=True):
            start = time.perf_counter()
            action()
            own.append(time.perf_counter() - start)
    return [statistics.median(own) * 1000 for own in times]


def medians(runs):
    """Of each figure, over runs that are dicts with the same keys."""
    return {key: statistics.median(run[key] for run in runs) for key in runs[0]}


def print_table(header, rows):
    for row in itertools.chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
