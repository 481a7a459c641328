"""What a request costs with a prompt cache: `rolling` against a window that slides each turn.

python -m benchmarks.cache_cost DATA_FOLDER [--budget 8000] [--trim-to 0.4]
"""

import argparse
from pathlib import Path

from benchmarks.data import rows
from ctxstream.core.billing import Bill, cost_per_request
from tests.prompts import judge
from tests.prompts.chat import Chat


def read_conversations(path):
    return [row["messages"] for row in rows(path)]


def sliding(messages, budget):
    bill, window, tokens = Bill(), [], 3
    for message in messages:
        window.append({key: message[key] for key in ("role", "name", "content") if key in message})
        tokens += judge.recount({"messages": window[-1:]}) - 3
        while tokens > budget:
            tokens -= judge.recount({"messages": [window.pop(0)]}) - 3
        if message["role"] == "user":
            bill.add(window)
    return bill


def rolling(messages, budget, **settings):
    bill, chat = Bill(), Chat(mode="rolling", budget=budget, **settings)
    for message in messages:
        chat.add(message)
        if message["role"] == "user":
            bill.add(chat.assemble()["messages"])
    return bill


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with locomo.jsonl.gz")
    parser.add_argument("--budget", type=int, default=8000)
    parser.add_argument("--trim-to", type=float)
    arguments = parser.parse_args()
    conversations = read_conversations(arguments.data / "locomo.jsonl.gz")
    settings = {"trim_to": arguments.trim_to} if arguments.trim_to else {}
    results = {
        "sliding window": [sliding(messages, arguments.budget) for messages in conversations],
        "rolling": [rolling(messages, arguments.budget, **settings) for messages in conversations],
    }
    baseline = cost_per_request(results["sliding window"])
    print(f"{'':16}{'requests':>10}{'mean tokens':>13}{'cached':>9}{'cost':>8}{'of sliding':>12}")
    for name, bills in results.items():
        requests, tokens, cached = (
            sum(getattr(bill, key) for bill in bills) for key in ("requests", "tokens", "cached")
        )
        cost = cost_per_request(bills)
        share = f"1/{baseline / cost:.1f}"
        print(f"{name:16}{requests:10}{tokens / requests:13.0f}{cached / tokens:9.1%}{cost:8.0f}{share:>12}")


if __name__ == "__main__":
    main()
