"""Whatever a client resends, each message is stored once and the store follows its edits."""

import json
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from tests.deployment import path_of
from tests.fake_llm import Reply
from tests.proxy.chatting import TOOL, assistant, result, system, user

RETRY = {"X-Stainless-Retry-Count": "1"}


def converse(chat, turns, filler=""):
    history = []
    for turn in range(turns):
        history.append(user(f"Question {turn}.{filler}"))
        history.append(chat.say(*history))
    return history


def texts(messages):
    return [message["content"] for message in messages]


@pytest.mark.parametrize(("style", "stream"), [("whole", False), ("whole", True), ("new", True), ("last", False)])
def test_200_turns_with_tools(chat, model, style, stream):
    def answer(request):
        last = request.messages[-1]
        if last["role"] == "user" and "order" in last["content"]:
            return Reply(tool_calls=[("find_order", {"id": model.count}), ("find_order", {"id": 0})])
        return f"Reply {model.count}."

    model.default = answer
    chat.api.put("/v1/policies/default", {"budget": 1200})
    rules, history = system("You are a shop's assistant."), []

    def send(*new):
        history.extend(new)
        shown = {"whole": history, "new": new, "last": history[-6:]}[style]
        history.append(chat.say(rules, *shown, stream=stream, tools=[TOOL]))
        return history[-1]

    for turn in range(200):
        text = "yes" if turn % 10 in (3, 4) else f"Turn {turn}: " + ("my order?" if turn % 7 == 0 else "tell me more.")
        if calls := send(user(text)).get("tool_calls"):
            assert [call["function"]["name"] for call in calls] == ["find_order", "find_order"]
            send(*(result(call["id"], f"Shipped in turn {turn}.") for call in calls))

    stored = chat.stored()
    assert [(each["role"], each["content"] or "") for each in stored] == [
        (each["role"], each["content"] or "") for each in [rules, *history]
    ]
    assert [each["seq"] for each in stored] == list(range(1, len(history) + 2))  # Nothing was retracted.
    assert chat.api.settled(chat.id)["summary"]
    for request in model.requests:
        assert request.messages[0] == rules and len(request.messages) < 200
        called = [call["id"] for each in request.messages for call in each.get("tool_calls", ())]
        assert called == [each["tool_call_id"] for each in request.messages if each["role"] == "tool"]
        assert not any(each.keys() & {"id", "metadata", "parsed"} for each in request.messages)
    context = chat.api.get(f"/v1/contexts/{chat.context_id}")
    assert context["messages"] == model.requests[-1].messages and context["tokens"] <= 1200


@pytest.mark.parametrize("keep", [1, 3, 99])
def test_a_user_who_repeats_themselves_is_heard_each_time(chat, model, keep):
    model.default = "OK"
    history = []
    for _ in range(5):
        history.append(user("yes"))
        history.append(chat.say(*history[-keep:]))
    assert chat.texts() == ["yes", "OK"] * 5


def test_an_echo_is_compared_by_meaning(chat, model):
    model.script(Reply("Looking. ", tool_calls=[("find_order", '{"id": 7, "all": true}')]))
    call = chat.say(user("Order 7?"), tools=[TOOL])["tool_calls"][0]
    call["function"]["arguments"] = '{"all":true,"id":7}'
    echo = {"role": "assistant", "name": "bot", "content": [{"type": "text", "text": "Looking."}], "tool_calls": [call]}
    chat.say(user([{"type": "text", "text": "Order 7?"}]), echo, result(call["id"], "Shipped."), tools=[TOOL])
    assert [each["seq"] for each in chat.stored()] == [1, 2, 3, 4]


def test_a_retry_after_an_upstream_error_stores_nothing_twice(chat, model, stream):
    failure = Reply(status=500, headers={"Retry-After-Ms": "1"})
    model.script(failure, failure, "First.", failure)
    chat.say(user("Hello"), stream=stream, retries=2)
    with pytest.raises(openai.InternalServerError):
        chat.say(user("Again"), stream=stream)
    chat.say(user("Again"), stream=stream)
    assert chat.texts() == ["Hello", "First.", "Again", "Reply 5."]


@pytest.mark.parametrize("first, again", [({}, RETRY), ({"Idempotency-Key": "a"}, {"Idempotency-Key": "a"})])
def test_a_retry_of_an_answered_request_gets_the_same_reply(chat, model, stream, first, again):
    model.script(Reply("Looking.", tool_calls=[("find_order", {"id": 1})]))
    replies = [chat.say(user("Hello"), headers=headers, stream=stream) for headers in (first, again)]
    assert replies[0] == replies[1] and model.count == 1
    assert chat.texts() == ["Hello", "Looking."]


def test_a_late_retry_is_of_a_new_message(chat):
    chat.api.append(chat.id, user("yes"), assistant("Are you sure?") | {"created_at": "2026-01-01T00:00:00Z"})
    chat.say(user("yes"), headers=RETRY)
    assert chat.texts() == ["yes", "Are you sure?", "yes", "Reply 1."]


def test_idempotency_keys_tell_requests_apart(chat, model):
    model.script(Reply(status=500))
    with pytest.raises(openai.InternalServerError):
        chat.say(user("yes"), headers={"Idempotency-Key": "a"})
    chat.say(user("yes"), headers={"Idempotency-Key": "a"})
    chat.say(user("yes"), headers={"Idempotency-Key": "b", **RETRY})
    assert chat.say(user("yes"), headers={"Idempotency-Key": "a"})["content"] == "Reply 2."
    with pytest.raises(openai.ConflictError, match="another request"):
        chat.say(user("no"), headers={"Idempotency-Key": "a"})
    assert chat.texts() == ["yes", "Reply 2.", "yes", "Reply 3."]


def test_parallel_copies_store_one_question_and_one_reply(chat, model):
    model.default = lambda request: Reply(f"Reply {model.count}.", hold=True)
    with ThreadPoolExecutor(6) as pool:
        replies = [pool.submit(chat.say, user("Hello")) for _ in range(6)]
        model.wait_for(6)
        model.release()
    (said,) = {reply.result()["content"] for reply in replies}
    assert chat.texts() == ["Hello", said]


def test_parallel_requests_are_all_stored(chat, model):
    model.default = "OK"
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda number: chat.say(user(f"Message {number}")), range(32)))
    assert sorted(chat.texts()) == sorted([f"Message {number}" for number in range(32)] + ["OK"] * 32)


def test_regenerated_and_edited_turns_are_followed(chat, model, stream):
    history = converse(chat, 4)
    again = chat.say(*history[:-1], stream=stream)
    assert chat.texts() == texts([*history[:-1], again]) and "Reply 4." not in model.requests[-1].text

    edited = [*history[:2], user("Something else.")]
    edited.append(chat.say(*edited, stream=stream))
    assert chat.texts() == texts(edited) and texts(model.requests[-1].messages) == texts(edited[:-1])

    back = chat.say(*history, user("The first branch again."), stream=stream)
    assert chat.texts() == [*texts(history), "The first branch again.", back["content"]]


def test_an_edit_far_behind_the_summary_is_followed(chat, model):
    chat.api.put("/v1/policies/default", {"budget": 600})
    history = converse(chat, 40, " Here are a few more words to fill the window.")
    assert chat.api.settled(chat.id)["summary"]["through"] > 10
    history[4] = user("Corrected.")
    history.append(user("And now?"))
    history.append(chat.say(*history))
    assert chat.texts() == texts(history)


def test_the_history_header_settles_what_is_ambiguous(chat):
    chat.say(user("First"))
    chat.say(user("First, reworded"), headers={"X-History": "whole"})
    assert chat.texts() == ["First, reworded", "Reply 2."]

    chat.id, examples = "few-shot", [user("2+2"), assistant("4")]
    for question in ("3+3", "3+3"):
        chat.say(*examples, user(question), headers={"X-History": "new"})
    assert chat.texts() == ["2+2", "4", "3+3", "Reply 3.", "3+3", "Reply 4."]


def test_a_changed_system_message_replaces_the_system_text(chat, model):
    history = [user("One"), chat.say(system("Be brief."), user("One")), user("Two")]
    chat.say(system("Be kind."), *history)
    assert texts(model.requests[-1].messages) == ["Be kind.", "One", "Reply 1.", "Two"]
    history.append(chat.say(system("Be exact."), *history))
    assert texts(model.requests[-1].messages) == ["Be exact.", "One", "Reply 1.", "Two"]

    history += [system("The user has logged in."), user("Three")]
    chat.say(system("Be formal."), *history)
    chat.say(system("Be formal."), *history)
    chat.say(user("Four"))
    assert texts(model.requests[-1].messages) == ["Be formal.", *texts(history), "Reply 5.", "Four"]


def test_a_long_history_is_adopted(chat, model):
    history = [each for n in range(1300) for each in (user(f"Question {n}"), assistant(f"Answer {n}"))]
    for text in ("Next", "Last"):
        history.append(user(text))
        history.append(assistant(chat.post({"messages": history}).json()["choices"][0]["message"]["content"]))
    assert chat.texts() == texts(history)


def test_changes_by_other_routes_stand(chat, model):
    history, path = converse(chat, 4), path_of(chat.id)
    ids = [each["id"] for each in chat.stored()]
    chat.api.call("PATCH", f"{path}/messages/{ids[2]}", {"content": "[removed]"})
    history += [user("Next"), chat.say(*history, user("Next"))]
    chat.api.delete(f"{path}/messages/{ids[4]}")
    chat.api.append(chat.id, assistant("A colleague will call you."))
    chat.say(*history, user("Last"))
    expected = [*texts(history[:2]), "[removed]", history[3]["content"], *texts(history[5:])]
    assert chat.texts() == [*expected, "A colleague will call you.", "Last", "Reply 6."]


def test_an_erased_conversation_starts_anew(chat, model):
    history = converse(chat, 3)
    chat.api.delete(path_of(chat.id))
    chat.say(user("Fresh"))
    assert texts(model.requests[-1].messages) == ["Fresh"]
    chat.api.delete(path_of(chat.id))
    chat.say(*history, user("Resent"))
    assert chat.texts() == [*texts(history), "Resent", "Reply 5."]


def test_a_reply_does_not_bring_back_an_erased_conversation(chat, model, stream):
    model.script(Reply("About your secret.", hold=True))
    with ThreadPoolExecutor(1) as pool:
        reply = pool.submit(chat.say, user("A secret"), stream=stream)
        model.wait_for(1)
        chat.api.delete(path_of(chat.id))
        model.release()
    assert reply.result()["content"] == "About your secret."
    assert chat.api.state(chat.id) is None


def test_a_refused_request_retracts_nothing(chat):
    history = [user("One"), chat.say(user("One"), headers={"X-User-Id": "ada"}), user("Two")]
    chat.say(*history)
    for headers, message, status in [
        ({"X-User-Id": "bob"}, user("Edited"), 409),
        ({"X-Policy": "unknown"}, user("Edited"), 400),
        ({}, user("Edited") | {"importance": "high"}, 400),
    ]:
        assert chat.post({"messages": [*history[:2], message]}, headers).status == status
    assert chat.texts() == ["One", "Reply 1.", "Two", "Reply 2."]


def test_huge_and_odd_messages_are_stored_once(chat, model):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 600_000}}
    history = [user([image]) | {"id": "ui-1"}, user("NUL \0 and half an emoji \ud83d")]
    for _ in range(2):
        history.append(chat.post(json.dumps({"messages": history}).encode()).json()["choices"][0]["message"])
        history.append(user("More"))
    assert [each["seq"] for each in chat.stored()] == [1, 2, 3, 4, 5]
