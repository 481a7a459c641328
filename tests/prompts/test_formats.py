import pytest
from anthropic.types import Message
from openai.types.chat import ChatCompletionMessage
from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage, ResponseReasoningItem

from ctxstream.models.memory import Chunk, Memory
from tests.prompts import judge
from tests.prompts.chat import FORMATS, TOOL, Chat, assistant, calls, image, result, system, text_of, turns, user, words

THINKING = {"type": "thinking", "thinking": "Let me look.", "signature": "c2ln"}
USE = {"type": "tool_use", "id": "toolu_1", "name": "find_order", "input": {"id": "7"}}
FUNCTION = {"name": "find_order", "arguments": '{"id":"7"}'}
REASONING = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "gAAAA"}
OUTPUT = {"type": "output_text", "text": "Checking.", "annotations": []}


def chat_reply():
    reply = {
        "role": "assistant",
        "content": "Checking.",
        "tool_calls": [{"id": "c1", "type": "function", "function": FUNCTION}],
    }
    return [ChatCompletionMessage.model_validate(reply).model_dump(), result("c1")]


def responses_reply():
    return [
        ResponseReasoningItem.model_validate(REASONING).model_dump(),
        ResponseOutputMessage(
            id="msg_1", type="message", role="assistant", status="completed", content=[OUTPUT]
        ).model_dump(),
        ResponseFunctionToolCall(id="fc_1", type="function_call", call_id="c1", **FUNCTION).model_dump(),
        {"type": "function_call_output", "call_id": "c1", "output": "shipped"},
    ]


def anthropic_reply():
    reply = Message.model_validate(
        {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "model": "claude-sonnet-4-5",
            "stop_reason": "tool_use",
            "usage": {"input_tokens": 1, "output_tokens": 1},
            "content": [THINKING, {"type": "text", "text": "Checking."}, USE],
        }
    )
    return [reply.model_dump(), user([{"type": "tool_result", "tool_use_id": "toolu_1", "content": "shipped"}])]


@pytest.mark.parametrize("tools", [[], [TOOL]])
@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("reply", [chat_reply, responses_reply, anthropic_reply])
def test_what_an_sdk_returns_converts_to_every_format(reply, format, tools):
    context = Chat(system("Be brief."), user("Where is it?"), *reply()).context(format=format, tools=tools)
    judge.check(context, format, tools, sdk_types=True)
    text = text_of(context)
    assert all(each in text for each in ("Checking.", "find_order", "shipped"))
    assert not any(each in text for each in ("usage", "stop_reason", "null"))
    assert ("gAAAA" in text) == (reply is responses_reply and format == "responses")
    assert ("Let me look" in text) == (reply is anthropic_reply and format == "anthropic")


def test_responses_items_round_trip():
    items = Chat(user("Where is it?"), *responses_reply()).context(format="responses")["messages"]
    assert items[1:] == [
        {key: value for key, value in item.items() if value is not None} | more
        for item, more in zip(responses_reply(), [{}, {"content": [OUTPUT]}, {}, {}], strict=True)
    ]


def test_a_providers_id_is_sent_and_the_callers_is_not():
    call = {"type": "function_call", "call_id": "c1", **FUNCTION}
    chat = Chat(user("Go"), REASONING | {"id": "mine", "provider_id": "rs_9"}, call | {"id": "also-mine"})
    assert [item.get("id") for item in chat.context(format="responses")["messages"]] == [None, "rs_9", None, None]


def test_reasoning_stays_or_goes_with_its_follower():
    assert "rs_1" not in text_of(Chat(user("Go"), REASONING, user("Stop")).context(format="responses"))
    for budget in range(64, 220, 6):
        chat = Chat(
            user("Go"), *responses_reply(), assistant("Done."), *turns(1), user("More"), mode="rolling", budget=budget
        )
        text = text_of(chat.context(format="responses"))
        assert len({each in text for each in ("rs_1", "msg_1", "fc_1", "shipped")}) == 1


def test_unknown_fields_survive_in_their_own_format_and_our_keys_in_none():
    ours = {"id": "a", "created_at": 5, "source": "web", "importance": 1, "pinned": False, "metadata": {"k": "hush"}}
    signed = calls("c1") | {"reasoning_content": "because"}
    signed["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": "sig"}}
    chat = Chat(user("Go", **ours), signed | ours, result("c1") | ours)
    assert chat.context()["messages"] == [user("Go"), signed, result("c1")]
    for format in FORMATS[1:]:
        assert not any(each in text_of(chat.context(format=format)) for each in ("because", "google", "hush", "web"))


BROKEN = {
    "cancelled call": [user("Go"), calls("a"), user("Never mind")],
    "open call": [user("Go"), calls("a", "b"), result("b")],
    "orphan result": [user("Go"), result("a"), user("Well?")],
    "late result": [user("Go"), calls("a"), user("Well?"), result("a")],
    "reused id": [user("Go"), calls("a"), result("a"), calls("a", "a"), result("a"), result("a")],
    "odd id": [user("Go"), calls("a b" * 40), result("a b" * 40, "")],
    "bad arguments": [user("Go"), calls("a", arguments="{'id': 7"), result("a")],
    "system within a step": [user("Go"), calls("a"), system("Hurry"), result("a")],
    "assistant first": [assistant("Welcome!"), user("Hi")],
    "assistant last": [user("Hi"), assistant("Hello ")],
    "assistant alone": [assistant("Welcome!")],
    "system alone": [system("Be brief.")],
    "same role twice": [user("A"), user("B"), assistant("C"), assistant("D"), user("E")],
    "blanks": [system(" "), user("A"), assistant(""), assistant(None), user(" \n"), user([])],
    "legacy function": [
        user("Go"),
        assistant(None, function_call=FUNCTION),
        {"role": "function", "name": "f", "content": "x"},
    ],
}


@pytest.mark.parametrize("tools", [[], [TOOL]])
@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("history", BROKEN)
def test_a_broken_history_gives_a_valid_prompt(history, format, tools):
    judge.check(Chat(*BROKEN[history]).context(format=format, tools=tools), format, tools, sdk_types=True)


def test_a_call_and_its_results_stay_or_go_together_at_every_budget():
    history = [user("Go"), calls("a", "b"), result("a", "first " * 9), result("b", "second " * 9), assistant("Done")]
    kept = set()
    for budget in range(64, 200):
        context = Chat(*history, *turns(1, 5), user("More"), mode="rolling", budget=budget).context()
        judge.check(context)
        kept.add(tuple(each in text_of(context) for each in ("find_order", "first", "second")))
    assert kept == {(True, True, True), (False, False, False)}


@pytest.mark.parametrize("format", FORMATS)
def test_images_reach_every_format(format):
    picture = image(40, 40)
    context = Chat(user("Hi"), user([{"type": "text", "text": "What is this?"}, picture]), user("Well?")).context(
        format=format
    )
    judge.check(context, format, sdk_types=True)
    assert picture["image_url"]["url"].split(",")[1] in text_of(context)


def test_strict_has_one_system_message():
    chat = Chat(
        system("One."), {"role": "developer", "content": "Two."}, user("Hi"), system("Later."), profile="Three."
    )
    first, second = chat.context(format="strict")["messages"]
    assert first == system("One.\n\nTwo.\n\nThree.")
    assert second == user("Hi\n\n<system_note>\nLater.\n</system_note>")


def test_cache_marks_end_the_stable_prefix_and_leave_room_for_the_callers():
    chat = Chat(
        system("Be brief."), *turns(2), user([{"type": "text", "text": "And?", "cache_control": {"type": "ephemeral"}}])
    )
    context = chat.context(Memory(chunks=(Chunk(1, "d", "FAQ", "", "Text."),)), format="anthropic")
    assert "cache_control" in context["system"][-1] and "cache_control" in context["messages"][-2]["content"][-1]
    assert ["cache_control" in block for block in context["messages"][-1]["content"]] == [False, True]
    tools = [{"name": name, "input_schema": {}, "cache_control": {"type": "ephemeral"}} for name in "abc"]
    assert text_of(chat.context(format="anthropic", tools=tools)).count("cache_control") == 1


def thoughts(chat, memory=None):
    context = chat.context(memory, format="anthropic")
    return [block["thinking"] for message in context["messages"] for block in message["content"] if "thinking" in block]


def thinking_reply(name, *blocks):
    return assistant([THINKING | {"thinking": name}, *(blocks or [{"type": "text", "text": words(40)}])])


def test_thinking_stays_while_prompts_grow_and_goes_for_good_at_a_trim():
    chat, seen = Chat(user("Go"), mode="rolling", budget=600), []
    for number in range(14):
        seen.append(thoughts(chat))
        chat.add(thinking_reply(str(number)), user("On"))
    trim = seen.index([], 1)
    assert trim > 3 and seen[trim - 1] == [str(number) for number in range(trim - 1)]
    assert seen[trim + 2] == [str(trim), str(trim + 1)]


def test_thinking_goes_once_the_retrieved_text_before_it_is_gone():
    chat, found = Chat(user("Go")), Memory(chunks=(Chunk(1, "d", "FAQ", "", "Text."),))
    thoughts(chat, found)
    assert thoughts(chat.add(thinking_reply("step", USE), result("toolu_1")), found) == ["step"]
    assert thoughts(chat.add(thinking_reply("answer"), user("On"))) == []


@pytest.mark.parametrize(("model", "kept"), [("claude-sonnet-4-5", ["step"]), ("claude-opus-5-5", [])])
def test_a_change_within_an_open_tool_loop(model, kept):
    chat = Chat(system("One."), user("Go"), model=model)
    thoughts(chat)
    chat.add(thinking_reply("step", USE), result("toolu_1")).rewrite(1, system("Two."))
    assert thoughts(chat) == kept
    assert thoughts(chat.add(assistant("Done."), user("On"))) == []
