"""Each stated limit, over HTTP, and large requests that are within them."""

import gzip
import json
import re
from pathlib import Path

import psutil
import pytest

from ctxstream.models import limits
from ctxstream.settings import PREFIX, Settings
from tests.pipeline.chat import chat, text_of

DOCS = Path(__file__).parents[2] / "docs"
MESSAGES, CONTEXT = "/v1/conversations/c/messages", "/v1/conversations/c/context"
HELLO = {"role": "user", "content": "Hello"}


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 0


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "named"),
    [
        ("POST", MESSAGES, {"messages": [HELLO] * 1001}, 400, "messages"),
        ("POST", MESSAGES, {"messages": [HELLO | {"id": "x" * 257}]}, 400, "messages[0].id"),
        ("POST", MESSAGES.replace("/c/", f"/{'x' * 257}/"), {"messages": [HELLO]}, 400, "256"),
        ("POST", MESSAGES, {"messages": [HELLO | {"metadata": nested(62)}]}, 400, "64 levels"),
        ("POST", MESSAGES, {"messages": [HELLO | {"metadata": {"a": [0] * 500_001}}]}, 413, "JSON values"),
        ("POST", CONTEXT, {"input": "Hi", "tools": [{}] * 1001}, 400, "tools"),
        ("POST", CONTEXT, {"input": "Hi", "tools": [{"description": "x" * limits.TOOL_BYTES}]}, 413, "tools"),
        ("POST", CONTEXT, {"input": "Hi", "attachments": ["x"] * 1001}, 400, "attachments"),
        ("POST", CONTEXT, {"input": "Hi", "budget": 2_000_001}, 400, "budget"),
        ("PUT", "/v1/policies/p", {"profile": "x" * 100_001}, 400, "profile"),
        ("PUT", "/v1/policies/p", {"documents": {"keywords": ["x"] * 1001}}, 400, "keywords"),
        ("POST", "/v1/users/u/facts", {"key": "k", "value": "x" * 4001}, 400, "value"),
        ("PUT", "/v1/documents/d", {"text": "\n" * 1_000_001}, 413, "lines"),
        ("GET", MESSAGES + "?limit=1001", None, 400, "limit"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_input_past_a_limit_is_refused_by_name(api, method, path, body, status, named):
    response = api.request(method, path, body)
    assert (response.status, named in response.json()["detail"]) == (status, True)
    assert api.state("c") is None


def test_a_compressed_body_counts_as_it_is_unpacked(api, service):
    def post(data):
        return api.request("POST", MESSAGES, data, {"Content-Encoding": "gzip"}).status

    worker = psutil.Process(service.workers[0].pid)
    before = worker.memory_info().rss
    Path(f"/proc/{worker.pid}/clear_refs").write_text("5")  # Resets the peak.
    assert post(gzip.compress(b" " * 300_000_000, 1)) == 413
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{worker.pid}/status").read_text())[1]) * 1024
    assert peak - before < 100_000_000
    assert post(gzip.compress(json.dumps({"messages": [HELLO]}).encode())) == 200


def test_pinned_messages_policies_and_facts_are_limited_in_number(api, service):
    api.put("/v1/policies/default", {"mode": "rolling", "budget": 100})
    api.append("c", *[each | {"pinned": True} for each in chat(limits.PINNED_MESSAGES)])
    api.append("c", *chat(30, start=2000))
    service.query(
        """INSERT INTO policies (tenant, name, version, settings)
        SELECT :t, 'p' || n, 1, '{}' FROM generate_series(2, :p) n;
        INSERT INTO facts (tenant, user_id, key, value, confidence, origin)
        SELECT :t, 'u', 'k', 'v', 1, 'caller' FROM generate_series(1, :f)""",
        t=api.tenant,
        p=limits.POLICIES,
        f=limits.FACT_VALUES,
    )
    refusals = [
        api.request("POST", MESSAGES, {"messages": [HELLO | {"pinned": True}]}),
        api.request("PATCH", MESSAGES + "/m2000", {"pinned": True}),
        api.request("PUT", "/v1/policies/another", {}),
        api.request("POST", "/v1/users/u/facts", {"key": "other", "value": "v"}),
    ]
    assert [each.status for each in refusals] == [413] * 4
    api.put("/v1/policies/p2", {"budget": 500})
    api.delete("/v1/users/u/facts/k")
    api.post("/v1/users/u/facts", {"key": "other", "value": "v"})


def test_a_page_of_messages_is_bounded_in_bytes(api):
    for number in range(4):
        api.append("c", HELLO | {"id": f"m{number}", "metadata": {"padding": str(number) * 5_000_000}})
    assert len(api.get(MESSAGES + "?limit=1000")["messages"]) == 2
    assert [message["id"] for message in api.messages("c")] == ["m0", "m1", "m2", "m3"]


@pytest.mark.parametrize("option", ["input", "attachments"])
def test_a_context_that_is_assembled_aside_is_whole_and_can_be_rebuilt(api, option):
    text = "The opening. " + "Nothing happens here. " * 20_000
    api.append("c", {"role": "system", "content": "Be brief."}, *chat(2))
    options = {option: text if option == "input" else [text]}
    context = api.append("c", *chat(1, start=2), context=options)["context"]
    assert context["version"] == 4 and context["tokens"] <= context["budget"]
    assert "Be brief." in text_of(context) and ("The opening." if option == "input" else "<2>") in text_of(context)
    assert api.get(f"/v1/contexts/{context['id']}") == context
    assert api.request("POST", CONTEXT, {"tools": [{"name": "t", "description": text}]}).status == 422


def test_the_manual_has_every_setting_and_every_limit():
    named = set(re.findall(rf"^\| `{PREFIX}(\w+)`", (DOCS / "settings.md").read_text(), re.MULTILINE))
    assert named >= {name.upper() for name in Settings.__struct_fields__}
    page = (DOCS / "limits.md").read_text()
    for name, value in vars(limits).items():
        assert not name.isupper() or f"{value:,}" in page or f"{value / 2**20:g} MiB" in page, name
