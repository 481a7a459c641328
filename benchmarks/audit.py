"""Runs conversations through a stack with a context per turn; then rebuilds every context, verifies and replays.

python -m benchmarks.audit DATA_FOLDER
"""

import argparse
import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from urllib.parse import quote

from msgspec.structs import replace

from benchmarks import data
from benchmarks.measure import busy_seconds, print_table
from benchmarks.stacks import stack
from ctxstream.audit.replay import replay
from ctxstream.audit.verify import verify
from ctxstream.settings import Settings
from tests.audit.record import query, state_of
from tests.deployment import Api, eventually, scratch_database

FILES = ("locomo", "crosswoz", "crosswoz_long", "tau_airline", "sgd")
CLIENTS = 16


def read_conversations(folder):
    for name in FILES:
        yield from ((f"{name}-{each['id']}", each["messages"]) for each in data.rows(folder / f"{name}.jsonl.gz"))


def converse(api, conversation, messages):
    """Returns each context's id and the hash of its bytes."""
    path, handed_out, unsent = f"/v1/conversations/{quote(conversation, safe='')}/messages", {}, []
    for message in messages:
        unsent.append(message)
        if message["role"] in ("user", "tool"):
            reply = api.request("POST", path, {"messages": unsent, "user": conversation, "context": {}})
            context = reply.data.partition(b'"context":')[2][:-1]
            handed_out[json.loads(context)["id"]], unsent = sha256(context).digest(), []
    if unsent:
        api.post(path, {"messages": unsent})
    return handed_out


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with " + ", ".join(f"{name}.jsonl.gz" for name in FILES))
    conversations = sorted(read_conversations(parser.parse_args().data), key=lambda each: -len(each[1]))
    rows = []

    @contextmanager
    def timed(step, count, unit):
        started, busy = time.perf_counter(), busy_seconds()
        yield
        seconds = time.perf_counter() - started
        rows.append((step, f"{seconds:.1f}", f"{busy_seconds() - busy:.1f}", f"{count / seconds:,.0f} {unit}"))

    with stack() as running, ThreadPoolExecutor(CLIENTS) as clients:
        api, settings = Api(running.url, running.api_key), Settings.from_environment(running.worker_environment)
        url, messages = settings.database_url, sum(len(each) for _, each in conversations)
        with timed("Live run", messages, "messages"):
            each_conversation = clients.map(lambda each: converse(api, *each), conversations)
            contexts = {name: digest for found in each_conversation for name, digest in found.items()}
            eventually(lambda: query(url, "SELECT 1 FROM jobs") == [[]])
        with timed("Rebuild over HTTP", len(contexts), "contexts"):
            digests = clients.map(
                lambda name: sha256(api.request("GET", f"/v1/contexts/{name}").data).digest(), contexts
            )
            identical = sum(one == other for one, other in zip(digests, contexts.values(), strict=True))
        running.workers[0].stop()
        with timed("verify, one process", len(contexts), "contexts"):
            differences = [difference for checked in verify(url) for difference in checked.differences]
        with scratch_database(url) as empty:
            with timed("replay", messages, "messages"):
                replay(replace(settings, database_url=empty))
            same = state_of(empty) == state_of(url)
        sizes = "SELECT avg(length(manifest)), max(length(manifest)) FROM contexts"
        [(mean, largest)], [(summaries,)] = query(url, sizes, "SELECT count(*) FROM summaries")

    print(f"{len(conversations):,} conversations, {messages:,} messages, {summaries:,} summaries")
    print(f"{identical:,} of {len(contexts):,} contexts rebuilt identically")
    print(f"Manifests: mean {mean:.0f} bytes, largest {largest}")
    print(f"verify: {len(differences)} differences; state after the replay: {'the same' if same else 'DIFFERENT'}")
    print_table(("Step", "Seconds", "CPU seconds of the machine", "Per second"), rows)
    raise SystemExit(identical < len(contexts) or bool(differences) or not same)


if __name__ == "__main__":
    main()
