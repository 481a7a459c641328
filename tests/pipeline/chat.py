"""Conversations for tests."""

import random

WORDS = ["garden", "window", "river", "table", "yellow", "morning", "letter", "bridge", "coffee", "pencil", "market"]


def chat(count, words=10, start=0):
    """Alternating messages, each with a marker such as `<7>` and the id `m7`."""
    return [
        {
            "id": f"m{number}",
            "role": "assistant" if number % 2 else "user",
            "content": f"<{number}> " + " ".join(random.Random(number).choices(WORDS, k=words)) + ".",
        }
        for number in range(start, start + count)
    ]


def text_of(context):
    return "\n".join(str(message["content"]) for message in context["messages"])
