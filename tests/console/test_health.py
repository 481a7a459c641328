import pytest

from ctxstream.models.health import Tally
from ctxstream.store import health
from ctxstream.store.scope import Scope
from ctxstream.store.tenants import register_key
from tests.console.scraping import scrape, total
from tests.deployment import eventually, path_of


def user(text):
    return {"role": "user", "content": text}


def health_once(api, policy, **expected):
    return eventually(lambda: expected.items() <= (now := api.get(f"/v1/policies/{policy}/health")).items() and now)


def test_health_sums_the_contexts_of_all_workers(api):
    api.put("/v1/policies/tight", {"mode": "rolling", "budget": 200})
    api.put("/v1/policies/whole", {"mode": "full"})
    messages = [
        [{"role": "assistant", "content": "Go on."}, user(f"Leg {turn} of the walk follows the river north. " * 3)]
        for turn in range(12)
    ]
    contexts = {
        policy: [
            api.append(f"{policy}-{number}", *turn, policy=policy, context={})["context"]
            for number in range(6)
            for turn in messages
        ]
        for policy in ("tight", "whole")
    }
    sent = {policy: sum(context["tokens"] for context in each) for policy, each in contexts.items()}
    tight, whole = (health_once(api, policy, contexts=72) for policy in ("tight", "whole"))

    assert tight["mean_input_tokens"] == pytest.approx(sent["tight"] / 72)
    assert tight["budget_share"] == pytest.approx(sent["tight"] / 72 / 200)
    assert tight["tokens_saved"] == sent["whole"] - sent["tight"]
    assert tight["saved_share"] <= tight["trimmed_share"] < 1
    assert (whole["tokens_saved"], whole["trimmed_share"]) == (0, 0)
    assert 0 < tight["repeated_share"] < whole["repeated_share"] < 1
    unused, *used = api.get("/v1/policy-health")["policies"]
    assert used == [tight, whole]
    assert (unused["policy"], unused["contexts"], unused["mean_input_tokens"]) == ("default", 0, None)


def test_a_cut_input_and_a_prompt_that_cannot_fit_are_overflows(api):
    api.put("/v1/policies/whole", {"mode": "full", "budget": 100})
    api.append("cut", user("word " * 2000), context={"budget": 200})
    api.append("unfit", user("word " * 2000), policy="whole", publish=False)
    assert api.request("POST", path_of("unfit") + "/context").status == 422
    health_once(api, "default", contexts=1, overflows=1)
    health_once(api, "whole", contexts=0, overflows=1)


def test_summaries_are_counted(api):
    api.put("/v1/policies/brief", {"mode": "summary", "budget": 500})
    api.append("c", *(user(f"Stop {n} is a mill beside the weir, open all year.") for n in range(60)), policy="brief")
    health_once(api, "brief", summaries=api.settled("c")["summary"]["version"], summary_failures=0)


def test_a_refusal_counts_once_and_only_for_its_tenant(service, api):
    path = f"/v1/contexts/{api.append('c', user('Hello'), context={})['context']['id']}/refusal"
    assert service.new_tenant().request("POST", path).status == 404
    assert api.request("POST", "/v1/contexts/nonsense/refusal").status == 404
    for worker in service.workers * 2:
        api.at(worker).post(path)
    for worker in service.workers:
        assert api.at(worker).get("/v1/policies/default/health")["refusals"] == 1


def test_a_tenants_key_scrapes_only_its_policies(service, api):
    other = service.new_tenant()
    for each in (api, other):
        each.append("c", user("Hello"), context={})
        health_once(each, "default", contexts=1)
    samples = scrape(api)
    assert {each.labels.get("tenant") for each in samples} == {api.tenant}
    assert total(samples, "ctxstream_policy_contexts_total") == 1


@pytest.mark.parametrize(
    ("path", "status"),
    [("/v1/policies/none/health", 404), ("/v1/policy-health?hours=0", 400), ("/v1/policy-health?hours=721", 400)],
)
def test_bad_requests(api, path, status):
    assert api.request("GET", path).status == status


def test_old_hours_leave_the_ring_and_stay_in_the_total(database):
    scope = Scope("ring")
    with database.transaction() as connection:
        register_key(connection, scope, "ring-key")
        for hour, contexts in ((1000, 1), (1001, 2), (1001, 4), (1000 + health.KEPT_HOURS, 8)):
            tallies = {(tenant, "p"): Tally(contexts) for tenant in ("ring", "erased")}
            health.add_tallies(connection, tallies, hour)
        spans = [health.read_tallies(connection, scope, since)["p"].contexts for since in (None, 0, 1002)]
        assert spans == [15, 14, 8]
        assert health.read_tallies(connection, Scope("erased")) == {}


def test_erasing_a_tenant_erases_its_health(service, api):
    api.append("c", user("Hello"), context={})
    health_once(api, "default", contexts=1)
    service.admin.delete(f"/v1/tenants/{api.tenant}")
    assert service.query("SELECT * FROM policy_health WHERE tenant = :tenant", tenant=api.tenant) == []
