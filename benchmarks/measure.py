"""What the benchmarks share: a throwaway stack, the machine's CPU time, and percentiles."""

import itertools
import os
import statistics
import tempfile
import time
from contextlib import ExitStack, contextmanager

import psutil


@contextmanager
def stack(workers=1, **environment):
    from ctxstream.local import Stack

    for name in [name for name in os.environ if name.startswith("CTXSTREAM_")]:
        del os.environ[name]
    with tempfile.TemporaryDirectory() as folder, Stack(folder, None, workers, environment) as running:
        yield running


@contextmanager
def split_stack():
    """One window worker, and the summarizer as a process of its own, as in `docker-compose.yml`."""
    from ctxstream.local import Worker

    with stack(workers=0) as running, ExitStack() as cleanup:
        for role, port in (("window", int(running.url.rpartition(":")[2])), ("summarizer", None)):
            log = running.dir / "logs" / f"{role}.log"
            running.workers.append(cleanup.enter_context(Worker(running.worker_environment, port, role, log=log)))
        yield running


def busy_seconds():
    """Of all processes, so that clients, Kafka and Postgres all count."""
    times = psutil.cpu_times()
    return times.user + times.system + times.nice + getattr(times, "irq", 0) + getattr(times, "softirq", 0)


def percentile(values, share):
    return sorted(values)[min(len(values) - 1, int(len(values) * share))]


def median_ms(action, repeats):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1000


def print_table(header, rows):
    for row in itertools.chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
