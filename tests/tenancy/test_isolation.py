import json
from concurrent.futures import ThreadPoolExecutor

from tests.deployment import eventually
from tests.pipeline.chat import chat
from tests.tenancy.walk import read_everything


def marked(marker, number):
    return [
        {"id": f"u{number}", "role": "user", "content": f"My name is {marker.title()}. The code word is {marker}."},
        {**chat(1, words=40, start=2 * number + 1)[0], "metadata": {"note": marker}},
    ]


def furnish(service, api, marker):
    api.put("/v1/policies/same", {"budget": 700, "profile": f"Serve {marker}."})
    api.put("/v1/documents/same", {"title": "Handbook", "text": f"The handbook says that the code word is {marker}."})
    api.post("/v1/users/same/facts", {"key": "code word", "value": marker})
    service.produce(api.tenant, "same", {"role": "nobody", "content": marker}).get()


def test_tenants_with_equal_ids_see_nothing_of_each_other(service, upstream):
    upstream.reset(lambda request: request.text)  # So that the proxy's reply shows its prompt.
    tenants = {marker: service.new_tenant() for marker in ("zebrafish", "marmoset")}
    context_ids = {}
    for marker, api in tenants.items():
        furnish(service, api, marker)

    def converse(marker, worker):
        api, seen = tenants[marker].at(service.workers[worker]), []
        for number in range(worker, 40, 2):
            reply = api.append("same", *marked(marker, number), user="same", policy="same", context={})
            context_ids[marker] = reply["context"]["id"]
            seen.append(reply)
            if number % 20 > 17:
                seen.append(read_everything(api, list(context_ids.values())))
        return marker, json.dumps(seen).lower()

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(converse, [*tenants, *tenants], [0, 0, 1, 1]))
    for marker, api in tenants.items():
        assert api.settled("same")["summary"]
        replies = read_everything(api, list(context_ids.values()))
        for path in "conversations/same/context", "conversations/same/recall", "users/same/facts", "export":
            assert marker in replies[f"/v1/{path}"]
        results.append((marker, json.dumps(replies).lower()))
    upstream.reset()
    for marker, seen in results:
        assert [each for each in tenants if each in seen] == [marker]


def test_a_tenants_changes_and_erasures_spare_another_with_equal_ids(service):
    kept, busy = service.new_tenant(), service.new_tenant()
    for api in kept, busy:
        furnish(service, api, "heron")
        api.append("same", *marked("heron", 0), user="same")
    eventually(lambda: service.query("SELECT 1 FROM dead_letters WHERE tenant = :tenant", tenant=kept.tenant))
    paths = ["/v1/export", "/v1/users/same/facts", "/v1/documents/same", "/v1/policies", "/v1/retention"]
    before = [kept.request("GET", path).data for path in paths]

    busy.call("PATCH", "/v1/conversations/same/messages/u0", {"content": "Changed."})
    busy.post("/v1/conversations/same/pop")
    busy.put("/v1/policies/same", {"budget": 900})
    busy.put("/v1/retention", {"days": 1})
    for path in "users/same/facts/code%20word", "documents/same", "users/same", "conversations/same":
        busy.delete(f"/v1/{path}")
    service.admin.delete(f"/v1/tenants/{busy.tenant}")

    assert [kept.request("GET", path).data for path in paths] == before
    assert service.query("SELECT 1 FROM dead_letters WHERE tenant = :tenant", tenant=kept.tenant)


def test_users_of_one_tenant_see_nothing_of_each_other_in_contexts(api):
    api.put("/v1/policies/default", {"budget": 700})
    users = ["zebrafish", "marmoset"]
    question = "What is my name, and what was the code word I told you earlier?"

    def converse(user):
        api.post(f"/v1/users/{user}/facts", {"key": "code word", "value": user})
        seen = [api.append(f"chat-{users.index(user)}", *marked(user, n), user=user, context={}) for n in range(30)]
        fresh = api.context(f"new-{users.index(user)}", user=user, input=question)
        assert user in json.dumps(fresh)
        return json.dumps([seen, fresh]).lower()

    with ThreadPoolExecutor(2) as pool:
        for user, seen in zip(users, pool.map(converse, users), strict=True):
            assert [each for each in users if each in seen] == [user]
    assert not any(user in json.dumps(api.context("nobody", input=question)).lower() for user in users)
    assert api.request("POST", "/v1/conversations/chat-0/context", {"user": users[1]}).status == 409
