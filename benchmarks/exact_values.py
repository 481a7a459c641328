"""How many labelled values reach the prompt after a model summarized their messages and dropped every number.

    python -m benchmarks.exact_values DATA_FOLDER

It starts a local stack. With CTXSTREAM_URL and CTXSTREAM_API_KEY it uses that service and its summarizer.
"""

import argparse
import re
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import httpx

from benchmarks import data
from benchmarks.stacks import service
from tests.fake_llm import FakeLLM

Json = dict[str, Any]

# Long enough to take all the room that the text may have.
SUMMARY = "The user described what they were looking for, and the assistant went through the options. " * 40
# Appended until every original message is covered, so that none can supply a value verbatim.
PADDING = [{"role": "user", "content": "ok"}, {"role": "assistant", "content": "ok"}] * 3
MESSAGES_PER_APPEND = 10
WAIT_SECONDS = 60


def conversations(path: Path, join: int) -> Iterator[tuple[list[Json], list[str]]]:
    """Each conversation's messages, and its labelled values that hold a digit."""
    rows = data.rows(path)
    for start in range(0, len(rows), join):
        joined = rows[start : start + join]
        messages = [message for row in joined for message in row["messages"] if message["role"] != "system"]
        values = [label["value"] for row in joined for label in row.get("values", ())]
        yield [{k: v for k, v in m.items() if k != "id"} for m in messages], [v for v in values if re.search(r"\d", v)]


def make_policy(http: httpx.Client, budget: int) -> str:
    """Summarizes after each append. Recall and facts are off, so that only the summary can supply a value."""
    eager = {"min_messages": 2, "min_new_messages": 2, "trigger_share": 0.001, "keep_turns": 1}
    off = {"enabled": False}
    policy = {"mode": "summary", "budget": budget, "summary": eager, "recall": off, "facts": off, "documents": off}
    http.put(f"/v1/policies/exact-values-{budget}", json=policy).raise_for_status()
    return f"exact-values-{budget}"


def measure(http: httpx.Client, policy: str, conversation: tuple[list[Json], list[str]]) -> Counter[str]:
    messages, values = conversation
    path = f"/v1/conversations/exact-values-{uuid.uuid4().hex}"

    def append(some: list[Json]) -> Json:
        http.post(f"{path}/messages", json={"messages": some, "policy": policy, "publish": False}).raise_for_status()
        deadline = time.monotonic() + WAIT_SECONDS
        while (state := http.get(path).raise_for_status().json())["pending"]:
            if time.monotonic() > deadline:
                raise SystemExit(f"No summary within {WAIT_SECONDS} s.")
            time.sleep(0.1)
        return dict(state["summary"] or {"through": 0})

    for start in range(0, len(messages), MESSAGES_PER_APPEND):
        append(messages[start : start + MESSAGES_PER_APPEND])
    if not any(append(PADDING)["through"] >= len(messages) for _ in range(10)):
        raise SystemExit("The service left messages unsummarized.")
    context = http.post(f"{path}/context", json={"input": "Thanks."}).raise_for_status().json()
    http.delete(path).raise_for_status()
    prompt = "\n".join(message["content"] for message in context["messages"])
    kept = sum(re.search(rf"(?<!\d){re.escape(value)}(?!\d)", prompt) is not None for value in values)
    return Counter(conversations=1, values=len(values), kept=kept, tokens=context["tokens"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="a folder of NAME.jsonl.gz files")
    parser.add_argument("--sets", nargs="+", default=["sgd", "crosswoz", "tau_airline"])
    parser.add_argument("--budgets", nargs="+", type=int, default=[2000])
    parser.add_argument("--join", type=int, default=1, help="chain this many conversations into one")
    arguments = parser.parse_args()
    paths = {name: arguments.data / f"{name}.jsonl.gz" for name in arguments.sets}
    if missing := [str(path) for path in paths.values() if not path.is_file()]:
        parser.error(f"not found: {', '.join(missing)}")

    with (
        FakeLLM(SUMMARY, record=False) as model,
        service(**model.environment) as http,
        ThreadPoolExecutor(16) as pool,
    ):
        print("| Set | Budget | Conversations | Values | In the prompt | Mean prompt tokens |\n" + "|---" * 6 + "|")
        for budget in arguments.budgets:
            one = partial(measure, http, make_policy(http, budget))
            for name, path in paths.items():
                total = sum(pool.map(one, conversations(path, arguments.join)), Counter[str]())
                print(
                    f"| `{name}` | {budget:,} | {total['conversations']} | {total['values']:,} "
                    f"| {total['kept'] / max(total['values'], 1):.1%} | {total['tokens'] // total['conversations']} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
