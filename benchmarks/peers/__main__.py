"""ctxstream and its peers side by side: the same messages, the same Postgres, one run."""

import argparse
import json
import os
import secrets
import subprocess
import sys
import venv
from collections import defaultdict
from itertools import product
from pathlib import Path

from benchmarks import pipeline
from benchmarks.measure import medians, print_table
from benchmarks.peers.contenders import CONTENDERS, HAND_WRITTEN, LIBRARIES, OURS
from benchmarks.stacks import connect, more_workers, split_stack

ROOT = Path(__file__).parents[2]
CLIENTS = 32
THROUGH_KAFKA = "ctxstream, default, through Kafka"
COLUMNS = {
    "Turns/s": ("one", "rate", ",.0f"),
    "p99 ms": ("one", "p99", ",.0f"),
    "CPU ms per turn": ("one", "cpu", ".2f"),
    "Two processes: turns/s": ("two", "rate", ",.0f"),
    "Their p99 ms": ("two", "p99", ",.0f"),
    "Alone: median ms": ("alone", "median", ".1f"),
    "Prompt tokens": ("one", "tokens", ",.0f"),
    "Bytes per turn": ("one", "bytes", ",.0f"),
}


def peers_python(folder):
    if not (python := folder / "bin" / "python").exists():
        venv.create(folder, with_pip=True)
    requirements = Path(__file__).with_name("requirements.txt")
    subprocess.run([python, "-m", "pip", "install", "--quiet", "--no-compile", "-r", requirements], check=True)
    return python


def fresh_database(running):
    name = "peer_" + secrets.token_hex(4)
    with connect(running) as connection:
        connection.cursor().execute(f"CREATE DATABASE {name}")
    return f"{running.environment['CTXSTREAM_DATABASE_URL'].rpartition('/')[0]}/{name}"


def drive(running, python, name, clients, processes, seconds):
    """A second process is a second caller for a peer, and a second window worker for ctxstream."""
    ours = name in OURS or name == THROUGH_KAFKA
    with more_workers(running, processes - 1 if ours else 0, "window") as workers:
        if name == THROUGH_KAFKA:
            return pipeline.turns_through_kafka(running)
        environment = os.environ | running.environment | {"CTXSTREAM_URL": ",".join(each.url for each in workers)}
        url = environment["CTXSTREAM_DATABASE_URL"] if ours else fresh_database(running)
        arguments = map(str, (name, url, clients, 1 if ours else processes, seconds))
        command = [sys.executable if ours else python, "-m", "benchmarks.peers.driver", *arguments]
        return json.loads(subprocess.run(command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, check=True).stdout)


def measure(python, names, rounds, seconds):
    """Each round runs every system, so that a slow spell of the machine does not fall on one alone."""
    cases = {"one": (CLIENTS, 1, seconds), "two": (CLIENTS, 2, seconds), "alone": (1, 1, seconds / 4)}
    runs = {name: defaultdict(list) for name in names}
    with split_stack() as running:
        for _, name, case in product(range(rounds), names, cases):
            if (name, case) != (THROUGH_KAFKA, "alone"):
                runs[name][case].append(result := drive(running, python, name, *cases[case]))
                print(name, case, *(f"{key} {value:.2f}" for key, value in result.items()), sep=", ", file=sys.stderr)
    return {name: {case: medians(each) for case, each in by_case.items()} for name, by_case in runs.items()}


def report(results):
    def cell(result, case, key, format):
        return f"{result[case][key]:{format}}" if key in result.get(case, ()) else ""

    print_table(
        ["System", *COLUMNS], ([name, *(cell(each, *at) for at in COLUMNS.values())] for name, each in results.items())
    )
    if not results.keys() >= {*LIBRARIES, HAND_WRITTEN}:
        return
    for case, label in (("one", "one process"), ("two", "two processes")):
        best = max((results[name][case] for name in LIBRARIES), key=lambda result: result["rate"])
        print(f"\nEach in {label}:")
        for name in (*OURS, THROUGH_KAFKA):
            ours = results[name][case]
            print(
                f"- {name}: {ours['rate'] / best['rate']:.1f}x the best library, with {ours['p99'] / best['p99']:.2f} "
                f"of its p99; {ours['rate'] / results[HAND_WRITTEN][case]['rate']:.2f}x hand-written SQL"
            )


def draw(python, results, path):
    bars = {
        name + label: [result[case]["rate"], name not in (*LIBRARIES, HAND_WRITTEN)]
        for name, result in results.items()
        for case, label in (("one", ""), ("two", ", two processes"))
    }
    command = [python, "-m", "benchmarks.peers.chart", path]
    subprocess.run(command, cwd=ROOT, input=json.dumps(bars).encode(), check=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=4, help="timed, for each measurement")
    parser.add_argument("--rounds", type=int, default=3, help="the figures are medians of so many")
    parser.add_argument("--only", default="", help="run only the systems whose name holds this")
    parser.add_argument("--environment", type=Path, default=ROOT / ".venv-peers", help="where the peers are installed")
    parser.add_argument("--chart", type=Path, default=ROOT / "docs" / "turns.svg")
    arguments = parser.parse_args()
    python = peers_python(arguments.environment)
    names = [name for name in (*CONTENDERS, THROUGH_KAFKA) if arguments.only in name]
    report(results := measure(python, names, arguments.rounds, arguments.seconds))
    if not arguments.only:
        draw(python, results, arguments.chart)


if __name__ == "__main__":
    main()
