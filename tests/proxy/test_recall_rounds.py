"""The proxy answers `context_request` itself, and the client never learns of it."""

import pytest

from tests.fake_llm import Reply
from tests.proxy.chatting import TOOL, assistant, user

BUDGET = 1000
LOOK_UP = ("context_request", {"first": 1, "last": 2})


@pytest.fixture
def long_chat(chat):
    chat.api.put("/v1/policies/default", {"budget": BUDGET})
    filler = [each(f"Nothing much to say about topic {n}, really.") for n in range(80) for each in (user, assistant)]
    chat.api.append(chat.id, user("the heron stood in the reeds"), assistant("Noted."), *filler)
    return chat


def offered(request):
    return [tool["function"]["name"] for tool in request.body.get("tools", ())]


def test_the_tool_is_offered_from_the_first_prompt_that_leaves_something_out(chat, model):
    chat.api.put("/v1/policies/default", {"budget": 400})
    for turn in range(25):
        chat.say(user(f"Nothing much to say about topic {turn}, really."))
        blocks = chat.api.get(f"/v1/contexts/{chat.context_id}")["blocks"]
        leaves_out = any(block["name"] == "summary" or block.get("omitted") for block in blocks)
        assert offered(model.requests[-1]) == ["context_request"] * leaves_out
    assert not offered(model.requests[0]) and offered(model.requests[-1])


def test_the_callers_choices_are_respected(long_chat, model):
    long_chat.say(user("One"), tools=[TOOL])
    long_chat.say(user("Two"), tools=[TOOL], tool_choice="required")
    own = {"type": "function", "function": {"name": "context_request"}}
    model.script(Reply(tool_calls=[LOOK_UP]))
    assert long_chat.say(user("Three"), tools=[own])["tool_calls"]
    long_chat.api.put("/v1/policies/default", {"budget": BUDGET, "recall": {"enabled": False}})
    long_chat.say(user("Four"), headers={"X-Policy": "default"})
    assert list(map(offered, model.requests[:3])) == [
        ["find_order", "context_request"],
        ["find_order"],
        ["context_request"],
    ]
    assert not offered(model.requests[3])


def test_a_call_is_answered_out_of_sight(long_chat, model, stream):
    model.script(Reply(tool_calls=[("context_request", "{bad")]), Reply(tool_calls=[LOOK_UP]), "A heron.")
    options = {"stream_options": {"include_usage": True}} if stream else {}
    completion = long_chat.complete(user("Which bird?"), stream=stream, **options)
    choice = completion.choices[0]
    assert (choice.message.content, choice.message.tool_calls, choice.finish_reason) == ("A heron.", None, "stop")
    assert "not understood" in model.requests[1].messages[-1]["content"]
    assert "the heron stood in the reeds" in model.requests[2].messages[-1]["content"]
    assert long_chat.texts()[-2:] == ["Which bird?", "A heron."]
    assert completion.usage.completion_tokens == 1 + 1 + 3
    assert long_chat.api.get(f"/v1/contexts/{long_chat.context_id}")["messages"] == model.requests[2].messages


def test_rounds_and_prompts_are_bounded(long_chat, model, stream):
    model.default = Reply(tool_calls=[("context_request", {"first": 1, "last": 100})] * 9)
    choice = long_chat.complete(user("Everything, please."), stream=stream).choices[0]
    assert (choice.message.tool_calls, choice.finish_reason) == (None, "stop")
    assert [request.body.get("tool_choice") for request in model.requests] == [None, None, None, "none"]
    context = long_chat.api.get(f"/v1/contexts/{long_chat.context_id}")
    assert context["tokens"] <= BUDGET and context["messages"] == model.requests[-1].messages
    assert "Everything, please." in model.requests[-1].text


def test_the_client_gets_only_its_own_calls(long_chat, model, stream):
    model.script(Reply(tool_calls=[LOOK_UP, ("context", {"id": 1}), LOOK_UP, ("find_order", {"id": 2})]))
    choice = long_chat.complete(user("Both, please."), stream=stream, tools=[TOOL]).choices[0]
    calls = {call.function.name: call.function.arguments for call in choice.message.tool_calls}
    assert calls == {"context": '{"id": 1}', "find_order": '{"id": 2}'} and choice.finish_reason == "tool_calls"
    assert {call["function"]["name"] for call in long_chat.stored()[-1]["tool_calls"]} == calls.keys()


def test_text_streamed_before_a_call_is_part_of_the_reply(long_chat, model):
    model.script(Reply("Let me look. ", tool_calls=[LOOK_UP]), "A heron.")
    assert long_chat.say(user("Which bird?"), stream=True)["content"] == "Let me look. A heron."
    assert long_chat.texts()[-1] == "Let me look. A heron."
