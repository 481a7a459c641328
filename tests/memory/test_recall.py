import json

import pytest

from ctxstream.models.recall import TOOL
from tests.memory.chats import assistant, padding, recalled, text_of, user

SECRET = "The spare key is under the blue heron statue."
QUESTION = "Where did I say the spare key is?"


@pytest.fixture
def chat(api):
    api.append("c", *padding(40), assistant(SECRET, id="key"), *padding(300))
    api.settled("c")
    return api


def asked(api, conversation="c"):
    return recalled(api.context(conversation, input=QUESTION, budget=2000))


def test_an_old_message_is_quoted_once_and_the_context_can_be_rebuilt(chat):
    context = chat.append("c", user(QUESTION), context={"budget": 2000})["context"]
    assert recalled(context).count(SECRET) == text_of(context).count(QUESTION) == 1
    assert context["tokens"] <= 2000
    assert chat.get(f"/v1/contexts/{context['id']}") == context


def test_small_talk_recalls_nothing(chat):
    assert recalled(chat.context("c", input="Thanks, bye!", budget=2000)) == ""


def test_recall_follows_edits_retraction_and_erasure(chat):
    assert SECRET in asked(chat)
    chat.call("PATCH", "/v1/conversations/c/messages/key", {"content": "The spare key is in the shed."})
    assert "in the shed" in asked(chat) and "heron" not in asked(chat)
    chat.delete("/v1/conversations/c/messages/key")
    assert "shed" not in asked(chat)
    chat.append("c", assistant(SECRET), *padding(100))
    assert SECRET in asked(chat)
    chat.delete("/v1/conversations/c")
    chat.append("c", *padding(500))
    assert "heron" not in asked(chat)


def test_another_tenant_with_the_same_ids_recalls_nothing(chat, service):
    assert SECRET in asked(chat)
    other = service.new_tenant()
    other.append("c", *padding(340))
    assert "heron" not in asked(other)


def test_the_tool_answers_by_query_id_and_range_on_any_worker(chat, service):
    assert chat.get("/v1/tools/context_request") == TOOL
    for worker in service.workers:
        for arguments in ({"query": "spare key", "ids": None}, {"ids": ["key", "unknown"]}, {"first": 81, "last": 81}):
            reply = chat.at(worker).post("/v1/conversations/c/recall", arguments)
            assert SECRET in reply["text"] and "key" in [message["id"] for message in reply["messages"]]
    chat.delete("/v1/conversations/c/messages/key")
    for worker in service.workers:
        for arguments in ({"query": "spare key"}, {"ids": ["key"]}):
            assert chat.at(worker).post("/v1/conversations/c/recall", arguments)["messages"] == []


def test_the_tool_pages_through_a_long_message(api):
    text = " ".join(f'line {n}\n"' for n in range(2000))
    api.append("c", user(text, id="long"))
    parts, offset = [], 0
    while offset is not None:
        reply = api.post("/v1/conversations/c/recall", {"ids": ["long"], "offset": offset})
        [message] = map(json.loads, reply["text"].split("\n")[1:])
        parts.append(message["content"])
        offset = message.get("next_offset")
    assert len(parts) > 1 and "".join(parts) == text


def test_the_tool_refuses_what_it_cannot_answer(api):
    api.append("c", user("Hello"))
    assert api.request("POST", "/v1/conversations/c/recall", {}).status == 400
    assert api.request("POST", "/v1/conversations/c/recall", {"first": 5, "last": 2}).status == 400
    assert api.request("POST", "/v1/conversations/other/recall", {"query": "x"}).status == 404


def test_nothing_is_recalled_for_a_question_that_has_its_reply(api):
    api.put("/v1/policies/default", {"budget": 1000})
    api.append("c", user("I parked on level four of the harbour garage."), *padding(121)[1:])
    api.settled("c")

    def recalls(message):
        return any(block["name"] == "recalled" for block in api.append("c", message, context={})["context"]["blocks"])

    assert recalls(user("Where did I park?"))
    assert not recalls(assistant("On level four."))
