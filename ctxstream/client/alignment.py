"""Tells what is new when a framework hands over a history that is partly stored already."""

from typing import NamedTuple

from ctxstream.models.messages import Message


class Difference(NamedTuple):
    new: list[Message]
    abandoned: list[Message]  # Stored after the point at which the caller took another branch.


def essence(message: Message) -> object:
    calls = [call.get("id") for call in message.get("tool_calls") or ()]
    return message.get("role"), message.get("content") or "", message.get("tool_call_id"), calls


def find_anchor(sent: list[Message], stored: list[Message]) -> tuple[int, int] | None:
    """The positions of the last sent message that is surely stored.

    A user can say the same thing twice, so their words count only with the framework's id. A reply counts by its
    content too: an app that keeps its own history gets new ids on each run.
    """
    by_id = {(message.get("provider_id"), repr(essence(message))): index for index, message in enumerate(stored)}
    by_content = {content: index for (_, content), index in sorted(by_id.items(), key=lambda pair: pair[1])}
    for position in reversed(range(len(sent))):
        message = sent[position]
        content = repr(essence(message))
        if message.get("provider_id") and (index := by_id.get((message["provider_id"], content))) is not None:
            return position, index
        if message["role"] == "assistant" and content in by_content:
            return position, by_content[content]
    return None


def difference(sent: list[Message], stored: list[Message]) -> Difference:
    if (anchor := find_anchor(sent, stored)) is None:
        # A run that failed before its reply has left its input at the end.
        repeated = list(map(essence, stored[-len(sent) :])) == list(map(essence, sent))
        return Difference([] if repeated else sent, [])
    new, later = sent[anchor[0] + 1 :], stored[anchor[1] + 1 :]
    same = 0
    while same < min(len(new), len(later)) and essence(new[same]) == essence(later[same]):
        same += 1
    # In the middle of a tool loop, later messages are another run's, not a branch that this one left.
    branched = sent[-1]["role"] != "tool"
    return Difference(new[same:], later[same:] if branched else [])
