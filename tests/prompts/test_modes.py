import json
from itertools import pairwise

import pytest

from ctxstream.core.assembly import wants
from ctxstream.models.context import ContextOptions
from ctxstream.models.errors import DoesNotFit, InvalidInput
from tests.prompts import judge
from tests.prompts.chat import (
    FORMATS,
    MODES,
    TOOL,
    Chat,
    assistant,
    blocks,
    calls,
    image,
    result,
    system,
    tag,
    text_of,
    turn,
    turns,
    user,
    words,
)


def shown(context, count):
    return [number for number in range(count) if f'"{tag(number)} ' in text_of(context)]


def test_full_shows_everything_or_says_by_how_much_it_cannot():
    history = [system("Be brief."), *turns(10), user("And?")]
    context = Chat(*history, mode="full").context()
    assert context["messages"] == history
    needed = context["tokens"]
    assert Chat(*history, mode="full", budget=needed).context()["messages"] == history
    with pytest.raises(DoesNotFit, match=f"need {needed} tokens, 7 more than the budget of {needed - 7}"):
        Chat(*history, mode="full", budget=needed - 7).context()


def test_system_text_that_cannot_fit_says_by_how_much():
    with pytest.raises(DoesNotFit, match="system text and tools need 207 tokens, 107 more"):
        Chat(system(words(200)), user("Hi"), budget=100).context()


def test_rolling_keeps_the_newest_whole_turns_behind_a_notice():
    history = turns(100)
    context = Chat(system("Be brief."), *history, user("And?"), mode="rolling", budget=1000).context()
    first, notice, *recent, last = context["messages"]
    assert (first, last) == (system("Be brief."), user("And?"))
    assert "left out" in notice["content"] and "\n" not in notice["content"]
    assert recent == history[-len(recent) :] and recent[0]["role"] == "user"
    assert context["tokens"] > 930
    assert blocks(context)["recent"]["omitted"] == 200 - len(recent)


def test_rolling_by_turns_and_by_age():
    chat = Chat(mode="rolling", max_turns=3)
    for number in range(8):
        assert shown(chat.add(*turn(number)).context(), 8) == list(range(max(0, number - 2), number + 1))
    chat = Chat(*turns(3), preset="support")
    chat.now += 3_000_000
    assert shown(chat.add(*turns(2, start=3)).context(), 5) == [0, 1, 2, 3, 4]
    chat.now += 700_000
    assert shown(chat.context(), 5) == [3, 4]
    chat.now += 9_000_000
    assert shown(chat.context(), 5) == [4]


def test_auto_takes_the_simplest_mode_and_its_model():
    chat = Chat(budget=4000, model="gpt-4o", models={"full": "gpt-5"})
    routes = []
    for number in range(14):
        context = chat.add(*turn(number, 100)).context()
        routes.append((context["mode"], context["model"]))
    assert routes == [("full", "gpt-5")] * 5 + [("rolling", "gpt-4o")] * 6 + [("hybrid", "gpt-4o")] * 3
    assert chat.summarize() and chat.context()["mode"] == "hybrid"
    assert Chat(*turns(12, 5)).context()["mode"] == "full"
    assert Chat(system(words(900)), *turns(3), budget=1000).context()["mode"] == "rolling"


def test_the_budget_is_a_share_of_the_window():
    assert Chat(user("Hi"), window=10_000).context()["budget"] == 7000


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    "policy", [*({"mode": mode} for mode in MODES[1:]), {"mode": "rolling", "max_turns": 24}], ids=str
)
def test_between_compactions_each_prompt_extends_the_last(policy, format):
    chat, prompts = Chat(system("Be brief."), budget=3000, working_turns=12, **policy), []
    for number in range(120):
        question, answer = turn(number, 30)
        chat.add(question)
        if number % 17 == 0:
            chat.restart()
        context = chat.assemble(format=format)
        text = json.dumps(context["messages"]).replace(', "cache_control": {"type": "ephemeral"}', "")
        prompts.append((text, chat.prompt.tokens, chat.prompt.repeated_tokens))
        assert "Be brief." in text_of(context)
        chat.add(answer).summarize()
    extends = [after[0].startswith(before[0][:-1]) for before, after in pairwise(prompts)]
    assert 1 <= extends.count(False) <= (20 if policy["mode"] == "layered" else 10)
    assert extends == [after[2] == before[1] for before, after in pairwise(prompts)]


def test_trimming_drops_filler_first_and_spares_what_matters():
    filler = [user("ok, thanks"), assistant("You're welcome!")] * 20
    context = Chat(*turns(3), *filler, *turns(2, start=3), user("And?"), mode="rolling", budget=420).context()
    assert shown(context, 5) == [0, 1, 2, 3, 4] and "thanks" not in text_of(context)

    address, marked = user("Ship it to 12 Elm Street, order 48213."), user("the blue one", importance=1)
    chat = Chat(address, assistant("Sure"), marked, mode="rolling", budget=800)
    for number in range(80):
        text = text_of(chat.add(*turn(number)).context())
        assert text.count("12 Elm Street") == text.count("the blue one") == 1
    assert tag(0) not in text


@pytest.mark.parametrize("mode", MODES[1:])
def test_protected_items_are_always_there_once(mode):
    chat = Chat(
        system("Be brief."), user("I am allergic to nuts", pinned=True), mode=mode, budget=600, profile="Gold member."
    )
    for number in range(60):
        chat.add(*turn(number)).summarize(quotes=100)
        chat.restart()
        context = chat.context()
        assert context["messages"][:2] == [system("Be brief."), system("Gold member.")]
        assert "allergic" in context["messages"][2]["content"] and text_of(context).count("allergic") == 1


def test_summary_mode_shows_the_summary_and_the_messages_since():
    chat = Chat(system("Be brief."), *turns(12, 60), mode="summary", budget=2500)
    chat.summarize("They want a refund.", quotes=1)
    context = chat.context()
    assert context["messages"][2:] == turns(3, 60, start=9)
    assert context["messages"][1]["role"] == "user"
    assert context["messages"][1]["content"].splitlines()[1:4] == [
        "They want a refund.",
        "Exact values:",
        f"value {18 * 7919}",
    ]
    assert chat.prompt.trimmed_tokens == 0


def test_a_summary_is_cut_to_a_smaller_budget_between_sentences():
    chat = Chat(*turns(12, 60), user("And?"), mode="summary", budget=2500)
    chat.summarize("They paid 1234567 for it. " * 50)
    context = chat.context(budget=300)
    judge.check(context)
    assert context["messages"][0]["content"].endswith("for it. \n</summary>")


def test_hybrid_drops_finished_tool_steps_only_at_a_compaction():
    def loop(number):
        return (
            user(f"{tag(number)} go"),
            calls(f"c{number}"),
            result(f"c{number}", words(150)),
            assistant(f"answer {number}"),
        )

    chat = Chat(mode="hybrid", budget=2000)
    while not chat.due:
        count = chat.window.total.turns + 1
        assert text_of(chat.add(*loop(count)).context()).count("find_order") == count
    chat.summarize()
    text = text_of(chat.add(*loop(50)[:3]).context())
    assert text.count("find_order") == 2 and all(f"answer {count - back}" in text for back in range(3))


def test_a_snapshot_joins_the_prompt_and_clears_nothing():
    chat = Chat(mode="rolling", snapshot=True)
    due = [chat.add(*turn(number)).summarize("Goal: a refund.") for number in range(9)]
    assert due == [None, None, None, 8, None, None, None, 16, None]
    context = chat.context()
    assert "Goal: a refund." in context["messages"][0]["content"] and context["messages"][1:] == turns(9)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("budget", [64, 500, 8000])
@pytest.mark.parametrize("filling", ["word ", "汉字", "x"])
def test_an_input_larger_than_the_budget_is_cut_in_the_middle(filling, budget, format):
    chat = Chat(system("Be brief."), *turns(2), user(f"START {filling * 70_000} END", id="big"), budget=budget)
    context = chat.context(format=format)
    judge.check(context, format)
    assert all(each in text_of(context) for each in ("START", "END", "cut from message big"))
    assert chat.prompt.overflowed and context["tokens"] > 0.7 * budget
    judge.check(chat.add(assistant("Long."), user("Yes")).context(format=format), format)
    assert not chat.prompt.overflowed


@pytest.mark.parametrize("format", FORMATS)
def test_a_huge_result_is_cut_and_the_question_is_not(format):
    chat = Chat(user("Where is order 7?"), calls("a", "b"), result("a", words(9000)), result("b", "small"), budget=600)
    context = chat.context(format=format, tools=[TOOL])
    judge.check(context, format, [TOOL])
    assert all(each in text_of(context) for each in ("Where is order 7?", "cut from message m3", "small"))


def test_images_that_cannot_fit_are_named():
    context = Chat(user([{"type": "text", "text": "Look"}, image(1024, 1024)]), budget=300).context()
    assert context["messages"] == [user("Look\n[image]")]


@pytest.mark.parametrize("mode", ["rolling", "summary"])
def test_one_long_turn_keeps_its_question_and_its_newest_steps(mode):
    chat, prompts = Chat(user("Audit all orders"), mode=mode, budget=2000), []
    for number in range(100):
        chat.add(calls(f"c{number}"), result(f"c{number}", f"{tag(number)} {words(60)}")).summarize()
        context = chat.context()
        judge.check(context)
        assert text_of(context).count("Audit all orders") == 1 and tag(number) in context["messages"][-1]["content"]
        prompts.append(context["messages"])
    assert sum(after[: len(before)] != before for before, after in pairwise(prompts)) < 12


def test_given_input_is_shown_last_and_leaves_no_trace():
    with pytest.raises(InvalidInput, match="no messages"):
        Chat().context()
    with pytest.raises(InvalidInput, match=r"input\[0\].role"):
        Chat().context(input=[{"role": "bot"}])
    assert Chat().context(input=[system("Be brief."), user("Hi", id="a")])["messages"] == [
        system("Be brief."),
        user("Hi"),
    ]
    assert Chat(user("Go"), calls("a")).context(input=[result("a")])["messages"] == [
        user("Go"),
        calls("a"),
        result("a"),
    ]

    chat = Chat(*turns(10), mode="rolling", budget=1000)
    assert chat.context(input="And?")["messages"] == [*turns(10), user("And?")]
    judge.check(chat.context(input=words(800)))
    judge.check(chat.context(input=words(8000)))
    assert chat.context()["messages"] == turns(10)


def test_what_each_mode_asks_of_retrieval():
    def asked(history, **policy):
        chat = Chat(*history, user("Which?"), budget=1000, **policy)
        found = wants(chat.window, chat.policy, ContextOptions())
        assert found.query == "Which?"
        return found.facts, found.documents, found.recall_before > 0

    assert asked(turns(2)) == (True, True, False)
    assert {mode: asked(turns(50), mode=mode) for mode in MODES} == {
        "full": (False, False, False),
        "rolling": (False, False, False),
        "summary": (False, False, False),
        "layered": (True, False, False),
        "rag": (False, True, False),
        "hybrid": (True, True, True),
        "auto": (True, True, True),
    }
    assert asked(turns(50), preset="documents") == (False, True, False)
