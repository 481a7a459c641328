"""Any context that was handed out comes back byte for byte."""

import json

import pytest

from tests.deployment import path_of
from tests.pipeline.chat import chat
from tests.prompts.chat import FORMATS, TOOL, calls, result, system, user

HANDBOOK = "# Refunds\n\nA refund for a parasol takes {} days and goes to the original card."


def handed_out(api, conversation, **options):
    response = api.request("POST", f"{path_of(conversation)}/context", options)
    assert response.status == 200, response.data
    return response.data


def rebuilt(api, context):
    return api.request("GET", f"/v1/contexts/{json.loads(context)['id']}")


def test_contexts_outlast_every_kind_of_change(deploy):
    with deploy() as deployment:
        api, contexts = deployment.api, []

        def ask():
            for format in FORMATS:
                contexts.append(handed_out(api, "c", format=format))
                for question in ("What did I say my locker code was?", "How long does a refund for a parasol take?"):
                    contexts.append(handed_out(api, "c", format=format, tools=[TOOL], input=question))
            contexts.append(handed_out(api, "c", attachments=["Dear team, " * 900], documents=["A passage."]))
            contexts.append(handed_out(api, "c", input=[user("long " * 4000)], budget=700, model="gpt-4o"))

        api.put("/v1/policies/default", {"budget": 1200, "profile": "A gardener."})
        api.put("/v1/documents/handbook", {"title": "Handbook", "text": HANDBOOK.format(5)})
        api.post("/v1/users/ann/facts", {"key": "plan", "value": "gold"})
        opening = [system("Be brief."), user("My name is Ann.", id="name"), user("Rule one.", id="pin", pinned=True)]
        loop = [user("The locker by the pool has a code word, heron."), calls("a", "b"), result("a"), result("b")]
        api.append("c", *opening, *loop, *chat(5), user="ann")
        changes = [
            lambda: api.append("c", *chat(80, 20, start=5)),
            lambda: api.call("PATCH", "/v1/conversations/c/messages/name", {"content": "My name is Anna."}),
            lambda: api.delete("/v1/conversations/c/messages/m82"),
            lambda: api.post("/v1/users/ann/facts", {"key": "plan", "value": "silver"}),
            lambda: api.put("/v1/documents/handbook", {"title": "Handbook", "text": HANDBOOK.format(9)}),
            lambda: api.append("c", system("Be kind."), user("word " * 100_000, id="big"), *chat(2, start=85)),
            lambda: api.put("/v1/policies/default", {"mode": "rolling", "budget": 900, "snapshot": True}),
        ]
        for change in changes:
            change()
            ask()
            api.settled("c")
            ask()
        deployment.workers[0].stop()
        api = api.at(deployment.add_worker())
        deployment.wait_balanced(deployment.workers[1:])
        ask()

        assert [rebuilt(api, context).data for context in contexts] == contexts
        shown = {block["name"] for context in contexts for block in json.loads(context)["blocks"]}
        assert shown >= {"tools", "protected", "summary", "facts", "recalled", "documents", "attachments", "notice"}


def test_a_manifest_stays_under_a_kilobyte_with_the_most_quotes(service, api):
    api.put("/v1/policies/default", {"mode": "hybrid", "budget": 8000})
    for start in range(0, 6000, 1000):
        api.append("c", *chat(1000, 3, start), publish=False)
    api.settled("c")

    context = api.context("c", input="What did I say earlier about the river and the coffee?")

    assert next(block["items"] for block in context["blocks"] if block["name"] == "recalled") > 50
    query = "SELECT length(manifest) FROM contexts WHERE digest = :digest"
    assert service.query(query, digest=bytes.fromhex(context["id"].split("-")[2]))[0][0] < 1000


@pytest.mark.parametrize("erased", ["/v1/users/ann/facts/name", "/v1/documents/handbook", "/v1/conversations/c"])
def test_erased_content_is_not_rebuilt(api, erased):
    api.put("/v1/documents/handbook", {"text": HANDBOOK.format(5)})
    api.append("earlier", user("My name is Ann."), user="ann")
    api.append("c", user("How long does a refund for a parasol take?"), user="ann")
    context = handed_out(api, "c")
    assert rebuilt(api, context).data == context

    api.delete(erased)

    response = rebuilt(api, context)
    assert (response.status, response.json()["type"]) == (404, "urn:ctxstream:erased")


def test_other_tenants_and_made_up_ids_find_nothing(service, api):
    name = api.append("c", user("Hello"), context={})["context"]["id"]
    other = service.new_tenant()

    for path in (f"/v1/contexts/{name}", f"/v1/contexts/{name}/explanation", "/v1/conversations/c/contexts"):
        assert other.request("GET", path).json()["type"] == "urn:ctxstream:not-found"
    for wrong in ("x", "a-b-c", name + "00", name.replace("-1-", "-99999999999999999999-")):
        assert api.request("GET", f"/v1/contexts/{wrong}").status == 404


def test_the_explanation_covers_every_message(api):
    api.put("/v1/policies/default", {"mode": "summary", "budget": 600})
    api.append("c", system("Be brief."), *chat(41, 15), publish=False)
    through = api.settled("c")["summary"]["through"]
    api.delete("/v1/conversations/c/messages/m39")
    context = api.context("c")

    explanation = api.get(f"/v1/contexts/{context['id']}/explanation")

    fates = [each["fate"] for each in explanation["fates"] for _ in range(each["first_seq"], each["last_seq"] + 1)]
    assert fates == ["pinned", *["summarized"] * (through - 1), *["kept"] * (40 - through), "retracted", "kept"]
    assert list(dict.fromkeys(part["block"] for part in explanation["parts"])) == [
        "system",
        "summary",
        "recent",
        "input",
    ]
    assert explanation["blocks"] == context["blocks"]
    (summary,) = api.get("/v1/conversations/c/summaries")["summaries"]
    assert (summary["version"], summary["through"]) == (explanation["summary_version"], through)


@pytest.mark.parametrize("newest_first", [False, True])
def test_contexts_are_listed_in_pages(api, newest_first):
    names = [api.append("c", message, context={})["context"]["id"] for message in chat(4)]
    names += [api.context("c", input=f"Question {number}")["id"] for number in range(3)]
    listed, path = [], f"/v1/conversations/c/contexts?limit=2&newest_first={newest_first}"

    page = api.get(path)
    while listed.extend(page["contexts"]) or page["next"]:
        page = api.get(f"{path}&after={page['next']}")

    assert sorted(each["id"] for each in listed) == sorted(names)
    assert [each["time"] for each in listed] == sorted((each["time"] for each in listed), reverse=newest_first)
