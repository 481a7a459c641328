from collections import Counter
from uuid import uuid4

import pytest

from ctxstream.models.api import TenantLimits
from ctxstream.models.tables import jobs
from ctxstream.store.jobs import claim
from ctxstream.store.scope import Scope
from ctxstream.store.tenants import create_tenant
from tests.deployment import eventually
from tests.fake_llm import FakeLLM, Reply
from tests.pipeline.chat import chat


@pytest.fixture
def connection(database):
    with database.engine.connect() as connection:  # Never committed.
        connection.execute(jobs.delete())
        yield connection


def queue(connection, tenant, count, **limits):
    create_tenant(connection, Scope(tenant), TenantLimits(**limits))
    job = {"kind": "summary", "tenant": tenant, "basis": 1, "through": 1, "policy": "default", "policy_version": 0}
    connection.execute(jobs.insert(), [job | {"conversation": uuid4()} for _ in range(count)])


def claimed(connection, *arguments):
    return Counter(lease.tenant for lease in claim(connection, *arguments))


def test_tenants_take_turns_whoever_queued_first(connection):
    queue(connection, "early", 100)
    queue(connection, "late", 2)
    queue(connection, "last", 1)
    assert claimed(connection, 6) == {"early": 2, "late": 2, "last": 1}


def test_a_tenants_limit_holds_across_workers(connection):
    queue(connection, "small", 10, concurrent_summaries=3)
    assert [claimed(connection, 4)["small"] for _ in range(3)] == [2, 1, 0]


def test_tenants_whose_jobs_never_end_leave_slots_for_others(connection):
    held = Counter()
    for tenant in "abcde":
        queue(connection, tenant, 50, concurrent_summaries=1000)
        for _ in range(3):
            held += claimed(connection, 16 - held.total(), held)
    assert held == {"a": 8, "b": 4, "c": 2, "d": 1, "e": 1}


def test_a_hanging_summarizer_holds_up_no_other_tenant_and_outlasts_no_erasure(deploy):
    llm = FakeLLM(lambda request: Reply("They spoke of the garden.", hold="quokka" in request.text))
    with llm, deploy(llm_base_url=llm.base_url, llm_model="fake", summary_concurrency=4) as service:
        stuck, quiet = service.new_tenant(), service.new_tenant()
        for api in stuck, quiet:
            api.put("/v1/policies/default", {"budget": 600})
        for number in range(8):
            stuck.append(f"c{number}", {"role": "user", "content": "A quokka."}, *chat(40, words=30, start=1))
        llm.wait_for(2)
        quiet.append("c", *chat(40, words=30))
        assert quiet.settled("c")["summary"]["writer"] == "fake"
        assert sum("quokka" in request.text and "<1>" in request.text for request in llm.requests) == 2

        assert service.admin.delete(f"/v1/tenants/{stuck.tenant}") == {"conversations": 8}
        llm.release()
        quiet.append("d", *chat(40, words=30))
        eventually(lambda: quiet.settled("d")["summary"])
        kept = service.query("SELECT DISTINCT tenant FROM summaries JOIN conversations ON key = conversation")
        assert kept == [(quiet.tenant,)]
