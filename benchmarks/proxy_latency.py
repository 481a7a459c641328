"""The time that the proxy adds before the first token.

    python -m benchmarks.proxy_latency [--turns 60] [--histories 20 200 2000 20000]

Each turn goes through the proxy, and the prompt that the proxy built then goes straight to the same loopback model. The
difference is what the proxy adds.
"""

import argparse
import json
import time
import uuid
from statistics import median

import urllib3

from benchmarks.measure import percentile, print_table
from benchmarks.stacks import stack
from benchmarks.workload import messages
from tests.deployment import Api, path_of
from tests.fake_llm import FakeLLM, Reply

WARM_UP = 10
LONGEST_RESENT = 5000
SYSTEM = {"role": "system", "content": "You are a helpful assistant."}

_pool = urllib3.PoolManager(retries=False, timeout=60)


def ask(base_url, prompt, headers):
    """Milliseconds to the first token, the reply, and the context's id."""
    body = json.dumps({"model": "gpt-5-mini", "messages": prompt, "stream": True}).encode()
    start, first, received = time.perf_counter(), None, b""
    response = _pool.request("POST", f"{base_url}/chat/completions", body=body, headers=headers, preload_content=False)
    assert response.status == 200, response.data
    for piece in response.stream(None):
        received += piece
        if first is None and text_of(received):
            first = time.perf_counter() - start
    return first * 1000, text_of(received), response.headers.get("X-Context-Id")


def text_of(stream):
    chunks = (json.loads(event[6:]) for event in stream.split(b"\n\n")[:-1] if event.startswith(b"data: {"))
    return "".join(choice["delta"].get("content") or "" for chunk in chunks for choice in chunk["choices"])


def measure(api, model_url, length, whole, turns):
    conversation, history = f"benchmark-{uuid.uuid4().hex}", [SYSTEM, *messages(length, length)]
    headers = {"Authorization": f"Bearer {api.key}", "X-Conversation-Id": conversation}
    for start in range(0, len(history), 1000):
        api.append(conversation, *history[start : start + 1000], publish=False)
    api.settled(conversation)
    added, direct = [], []
    for question in messages("questions", WARM_UP + turns, ("user",)):
        proxied, text, context = ask(f"{api.url}/v1", [*history, question] if whole else [SYSTEM, question], headers)
        history += [question, {"role": "assistant", "content": text}]
        direct.append(ask(model_url, api.get(f"/v1/contexts/{context}")["messages"], {})[0])
        added.append(proxied - direct[-1])
    assert api.state(conversation)["message_count"] == len(history)
    api.delete(path_of(conversation))
    figures = median(direct[WARM_UP:]), median(added[WARM_UP:]), percentile(added[WARM_UP:], 0.9)
    return [f"{figure:.1f}" for figure in figures]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--turns", type=int, default=60)
    parser.add_argument("--histories", type=int, nargs="+", default=[20, 200, 2000, 20_000])
    arguments = parser.parse_args()
    # The pause between tokens keeps the rest of a reply from competing with its first token.
    replies = [Reply(each["content"], chunk_delay=0.0003) for each in messages("replies", 1000, ("assistant",))]
    with (
        FakeLLM(lambda _: replies[model.count % len(replies)], record=False) as model,
        stack(CTXSTREAM_UPSTREAM_BASE_URL=model.base_url) as running,
    ):
        api, model_url = Api(running.url, running.api_key), model.base_url
        rows = [
            [f"{length:,}", sends, *measure(api, model_url, length, sends == "whole history", arguments.turns)]
            for sends in ("new message", "whole history")
            for length in arguments.histories
            if sends == "new message" or length <= LONGEST_RESENT
        ]
    print_table(["Stored messages", "Client sends", "Direct, ms", "Added: median ms", "Added: p90 ms"], rows)


if __name__ == "__main__":
    main()
