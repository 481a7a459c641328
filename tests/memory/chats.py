"""Chat to bury things in."""

_TOPICS = ("compost", "violins", "glaciers", "sourdough", "chess openings", "tide tables", "bee keeping")


def user(text, **more):
    return {"role": "user", "content": text, **more}


def assistant(text, **more):
    return {"role": "assistant", "content": text, **more}


def padding(turns):
    messages = []
    for turn in range(turns):
        topic = _TOPICS[turn % len(_TOPICS)]
        messages.append(user(f"Next up is {topic}, and there is plenty to cover on that subject."))
        messages.append(assistant(f"Opinions on {topic} differ widely, and practice matters more than theory does."))
    return messages


def text_of(context):
    return "\n".join(message["content"] for message in context["messages"])


def recalled(context):
    """Only the quotes, since a summary may hold the same words."""
    return text_of(context).partition("<recalled")[2].partition("</recalled>")[0]
