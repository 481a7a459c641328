import asyncio
import io
import json

import pytest
from anthropic.types import Message as AnthropicMessage
from openai import OpenAI

from ctxstream.client import AsyncClient, Client, Conflict, InvalidInput, NotFound, Unauthorized
from ctxstream.models.api import TenantLimits
from tests.deployment import eventually
from tests.fake_llm import Reply

AWKWARD_IDS = [".", "..", "...", "a/b", "a%2Fb", "%", "%2E%2E", "a b+c", "a?b#c", "{x}", "/", "../x", "对话", "a;b"]


def contents(messages):
    return [message["content"] for message in messages]


def test_awkward_ids_reach_their_own_conversation_from_both_clients(api, client):
    async def append_all():
        async with AsyncClient(api.url, api.key) as other:
            await asyncio.gather(*(other.append(id, {"id": id, "role": "user", "content": "?"}) for id in AWKWARD_IDS))

    asyncio.run(append_all())
    for id in AWKWARD_IDS:
        client.edit(id, id, content=id)
        context = client.context(id)
        assert (context.conversation, contents(context.messages)) == (id, [id])
    assert {state.id for state in client.conversations().conversations} == set(AWKWARD_IDS)


def test_a_turn_holds_its_message_and_half_an_emoji_is_repaired(client):
    context = client.turn("chat", [{"role": "system", "content": "Be brief."}, "Hi \ud83d"], budget=500)
    assert (contents(context.messages), context.budget) == (["Be brief.", "Hi \ufffd"], 500)
    assert contents(client.context("chat", "Not stored").messages)[-1].endswith("Not stored")
    assert client.conversation("chat").message_count == 2


def test_providers_objects_are_messages(client, llm):
    openai = OpenAI(base_url=llm.base_url, api_key="none")
    llm.script(Reply(tool_calls=[("find", {"order": 1})]))
    completion = openai.chat.completions.create(model="m", messages=[])
    response = openai.responses.create(model="m", input="")
    usage = {"input_tokens": 1, "output_tokens": 1}
    blocks = [{"type": "text", "text": "Hello"}]
    claude = AnthropicMessage(id="msg_1", type="message", role="assistant", model="m", content=blocks, usage=usage)
    nested = {"role": "assistant", "content": claude.content}
    client.append("chat", ["Hi", completion, response, response.output[0], claude, nested])

    _, call, first, second, whole, parts = client.messages("chat")
    assert call["tool_calls"][0]["function"] == {"name": "find", "arguments": '{"order": 1}'}
    assert first["provider_id"] == second["provider_id"] == "msg_2"
    assert whole["content"] == parts["content"] == blocks
    assert "usage" not in whole


def test_history_is_paged_and_latest_passes_over_retractions(client):
    ids = [id for part in (range(1000), range(1000, 1010)) for id in client.append("chat", map(str, part)).ids]
    for id in ids[-4:-1]:
        client.retract("chat", id)
    assert len(client.messages("chat")) == 1007
    assert contents(client.messages("chat", after=2, limit=2)) == ["2", "3"]
    assert contents(client.latest("chat", 2)) == ["1005", "1009"]
    assert client.pop("chat")["content"] == "1009"


def test_enqueue_is_applied_later(api, client):
    ids = client.enqueue("chat", "Hi")
    api.settled("chat", messages=1)
    assert [message["id"] for message in client.messages("chat")] == ids


def test_errors_have_their_types(api, client):
    client.append("chat", {"id": "m", "role": "user", "content": "One"})
    with pytest.raises(Conflict):
        client.append("chat", {"id": "m", "role": "user", "content": "Two"})
    with pytest.raises(InvalidInput) as raised:
        client.append("chat", {"role": "narrator", "content": "Two"})
    assert raised.value.field == "messages[0].role"
    assert str(raised.value).count("messages[0]") == 1
    with pytest.raises(NotFound):
        client.conversation("other")
    with pytest.raises(Unauthorized):
        Client(api.url, "wrong").conversation("chat")


def test_policies_and_rollouts(client):
    assert client.set_policy("help", preset="support", budget=900).policy.max_turns == 10
    assert client.policy("help") in client.policies()
    client.set_rollout("default", to="help", percent=100)
    assert client.rollout("default").to == "help"
    assert eventually(lambda: client.turn("chat", "Hi", user="ada").budget == 900)
    client.delete_rollout("default")
    assert eventually(lambda: client.context("chat").budget == 8000)


def test_facts_and_documents(client):
    for city in "Leeds", "Bristol":
        client.set_fact("a/b", "home city", city)
    assert [fact.value for fact in client.facts("a/b")] == ["Bristol"]
    assert len(client.facts("a/b", history=True)) == 2
    client.delete_fact("a/b", "home city")
    assert client.facts("a/b") == []

    client.set_document("faq/returns", "Returns are free for 30 days.", title="Returns")
    assert client.document("faq/returns").text == "Returns are free for 30 days."
    client.delete_document("faq/returns")
    assert client.documents().documents == []


def test_recall(client):
    client.append("chat", ["The gate code is 7731.", "Lovely weather."])
    assert client.recall_tool()["function"]["name"] == "context_request"
    assert "7731" in client.recall("chat", query="gate code").text


def test_a_past_context_is_rebuilt(client):
    context = client.turn("chat", "Hi")
    client.append("chat", "More")
    assert client.past_context(context.id) == context
    assert [one.id for one in client.contexts("chat", at=context.version).contexts] == [context.id]
    assert client.contexts("chat", newest_first=True).contexts[-1].id == context.id
    assert client.explanation(context.id).fates[0].fate == "kept"
    assert client.summaries("chat").summaries == []


def test_usage_health_and_dead_letters(service, api, client):
    client.report_refusal(client.turn("chat", "Hi").id)
    assert client.health("default", hours=2).hours == 2
    assert eventually(lambda: [one.policy for one in client.health_of_all()] == ["default"])
    assert eventually(lambda: client.usage().minutes)[0].requests > 0
    service.produce(api.tenant, "chat", {"role": "narrator"}).get()
    (letter,) = eventually(lambda: client.dead_letters().dead_letters)
    assert "narrator" in client.dead_letter(letter.id).value


def test_export_retention_and_erasure(api, client):
    for id, user in ("one", "ada"), ("two", "bob"), ("three", "bob"):
        client.append(id, "Hi", user=user)
    client.set_retention(30)
    assert client.retention() == 30
    assert client.erase_user("ada").conversations == client.erase_conversation("two").conversations == 1
    blocking, awaited = io.BytesIO(), io.BytesIO()
    client.export(blocking)
    asyncio.run(AsyncClient(api.url, api.key).export(awaited))
    assert json.loads(blocking.getvalue())["id"] == json.loads(awaited.getvalue())["id"] == "three"


def test_tenants(api, client):
    first = client.create_tenant(api.tenant + "-b")
    second = client.create_key(first.id)
    client.revoke_key(first.id, first.key_id)
    client.set_limits(first.id, TenantLimits(concurrent_summaries=2))
    tenant = client.tenant(first.id)
    assert ([key.key_id for key in tenant.keys], tenant.limits.concurrent_summaries) == ([second.key_id], 2)
    assert client.tenants(after=api.tenant, limit=1).tenants == [tenant]
    Client(api.url, second.api_key).append("chat", "Hi")
    assert client.erase_tenant(first.id).conversations == 1
