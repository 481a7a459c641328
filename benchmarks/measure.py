"""Times, CPU time, bytes stored and tables of them."""

import itertools
import statistics
import time
from contextlib import closing

import psutil
import psycopg2


def busy_seconds():
    """Of all processes, so that clients, Kafka and Postgres all count."""
    times = psutil.cpu_times()
    return times.user + times.system + times.nice + getattr(times, "irq", 0) + getattr(times, "softirq", 0)


def stored_bytes(url):
    with closing(psycopg2.connect(url)) as connection, connection.cursor() as cursor:
        cursor.execute("SELECT coalesce(sum(pg_total_relation_size(relid)), 0) FROM pg_stat_user_tables")
        return int(cursor.fetchone()[0])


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
