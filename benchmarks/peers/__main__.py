"""ctxstream and its peers side by side: the same messages, the same Postgres, one run."""

import argparse
import json
import os
import secrets
import subprocess
import sys
import venv
from contextlib import closing
from pathlib import Path

import psycopg2

from benchmarks import pipeline
from benchmarks.measure import print_table, split_stack
from benchmarks.peers.contenders import CONTENDERS, HAND_WRITTEN, LIBRARIES, OURS

ROOT = Path(__file__).parents[2]
CLIENTS = 32


def peers_python(folder):
    if not (python := folder / "bin" / "python").exists():
        venv.create(folder, with_pip=True)
    requirements = Path(__file__).with_name("requirements.txt")
    subprocess.run([python, "-m", "pip", "install", "--quiet", "--no-compile", "-r", requirements], check=True)
    return python


def fresh_database(url):
    name = "peer_" + secrets.token_hex(4)
    with closing(psycopg2.connect(url)) as connection:
        connection.autocommit = True
        connection.cursor().execute(f"CREATE DATABASE {name}")
    return f"{url.rpartition('/')[0]}/{name}"


def drive(running, python, name, clients, processes, seconds):
    url = running.environment["CTXSTREAM_DATABASE_URL"]
    python, url = (sys.executable, url) if name in OURS else (python, fresh_database(url))
    command = [python, "-m", "benchmarks.peers.driver", name, url, *map(str, (clients, processes, seconds))]
    environment = os.environ | running.environment
    result = json.loads(subprocess.run(command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, check=True).stdout)
    figures = ", ".join(f"{key} {value:.2f}" for key, value in result.items())
    print(f"{name} (conversations {clients}, processes {processes}): {figures}", file=sys.stderr)
    return result


def report(results, through_kafka):
    header = ["System", "Turns/s", "p99 ms", "CPU ms per turn", "Two processes: turns/s", "p99 ms"]
    rows = [
        [name, f"{one['rate']:,.0f}", f"{one['p99']:.0f}", f"{one['cpu']:.2f}"]
        + ([f"{two['rate']:,.0f}", f"{two['p99']:.0f}"] if two else ["", ""])
        + [f"{alone['median']:.1f}", f"{one['tokens']:,.0f}", f"{one['bytes']:,.0f}"]
        for name, (one, two, alone) in results.items()
    ]
    print_table([*header, "Alone: median ms", "Prompt tokens", "Bytes per turn"], rows)
    if not results.keys() >= {*LIBRARIES, HAND_WRITTEN}:
        return
    for column, label in enumerate(("one process", "two processes")):
        best = max((results[name][column] for name in LIBRARIES), key=lambda result: result["rate"])
        by_hand = results[HAND_WRITTEN][column]["rate"]
        print(f"\nAgainst peers in {label}:")
        for name in OURS:
            ours = results[name][0]
            print(
                f"- {name}: {ours['rate'] / best['rate']:.1f}x the best library, with {ours['p99'] / best['p99']:.2f} "
                f"of its p99; {ours['rate'] / by_hand:.2f}x hand-written SQL"
            )
        print(
            f"- ctxstream through Kafka: {through_kafka:,.0f} turns/s, {through_kafka / by_hand:.2f}x hand-written SQL"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=5, help="timed, for each measurement")
    parser.add_argument("--only", default="", help="run only the systems whose name holds this")
    parser.add_argument("--environment", type=Path, default=ROOT / ".venv-peers", help="where the peers are installed")
    parser.add_argument("--chart", type=Path, default=ROOT / "docs" / "turns.svg")
    arguments = parser.parse_args()
    python, seconds, results = peers_python(arguments.environment), arguments.seconds, {}
    with split_stack() as running:
        for name in (name for name in CONTENDERS if arguments.only in name):
            results[name] = (
                drive(running, python, name, CLIENTS, 1, seconds),
                None if name in OURS else drive(running, python, name, CLIENTS, 2, seconds),
                drive(running, python, name, 1, 1, seconds / 4),
            )
        through_kafka = 0 if arguments.only else pipeline.turns_through_kafka(running)[0]
    report(results, through_kafka)
    if not arguments.only:
        bars = {
            name + (", two processes" if index else ""): [result["rate"], name in OURS]
            for name, runs in results.items()
            for index, result in enumerate(runs[:2])
            if result
        }
        bars["ctxstream, default, through Kafka (1,000 conversations)"] = [through_kafka, True]
        command = [python, "-m", "benchmarks.peers.chart", arguments.chart]
        subprocess.run(command, cwd=ROOT, input=json.dumps(bars).encode(), check=True)


if __name__ == "__main__":
    main()
