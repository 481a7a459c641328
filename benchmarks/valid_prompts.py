"""Builds a prompt for every prefix of every agent run, and has an independent judge check and recount it.

python -m benchmarks.valid_prompts DATA_FOLDER [--modes rolling auto] [--formats openai strict]
"""

import argparse
import json
import sys
from itertools import product
from pathlib import Path

from benchmarks.cache_cost import read_conversations
from ctxstream.models.errors import DoesNotFit
from tests.prompts import judge
from tests.prompts.chat import FORMATS, MODES, TOOL, Chat, text_of

BUDGETS = (2000, 4000, 8000)


def judge_run(messages, mode, format, budget):
    """Yields for each prefix whether its prompt is valid, and whether the input had to be cut."""
    chat, opening = Chat(mode=mode, budget=budget), None
    tools = [TOOL] if format == "strict" else []  # With tools, that format keeps the calls as calls.
    for message in messages:
        chat.add(message).summarize()
        if message["role"] == "user":
            opening = json.dumps(message["content"][:20], ensure_ascii=False)[1:-1]
        try:
            context = chat.assemble(format=format, tools=tools)
            judge.check(context, format, tools)
            yield opening is None or opening in text_of(context), chat.prompt.overflowed
        except (AssertionError, DoesNotFit):
            yield False, False


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with tau_airline.jsonl.gz")
    parser.add_argument("--modes", nargs="+", choices=MODES, default=["rolling", "auto"])
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=FORMATS)
    arguments = parser.parse_args()
    runs, invalid = read_conversations(arguments.data / "tau_airline.jsonl.gz"), 0
    print(f"{'mode':9}{'format':11}{'budget':>7}{'prompts':>9}{'valid':>7}{'cut':>6}")
    for mode, format, budget in product(arguments.modes, arguments.formats, BUDGETS):
        valid, cut = zip(*(each for run in runs for each in judge_run(run, mode, format, budget)), strict=True)
        invalid += valid.count(False)
        print(f"{mode:9}{format:11}{budget:7}{len(valid):9}{sum(valid):7}{sum(cut):6}")
    sys.exit(invalid > 0)


if __name__ == "__main__":
    main()
