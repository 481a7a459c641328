"""`context --at`, `what-if` and `dead-letters`."""

import json
from functools import partial
from types import SimpleNamespace

import pytest

from ctxstream.client import Client
from ctxstream.core.billing import Bill
from tests.audit.record import run, state_of
from tests.deployment import eventually
from tests.pipeline.chat import chat
from tests.prompts.chat import system, user


@pytest.fixture
def command(service, api):
    return partial(run, SimpleNamespace(environment=service.environment | {"CTXSTREAM_API_KEY": api.key}))


def test_a_past_prompt_is_found_by_version_or_time(api, command):
    first = api.append("c", *chat(1), context={})["context"]
    last = api.append("c", *chat(4, start=1), context={})["context"]
    times = [each["time"] for each in api.get("/v1/conversations/c/contexts")["contexts"]]

    for at, expected in (("1", first), ("5", last), (times[0], first), (times[1][:19], last), ("2999-01-01", last)):
        assert json.loads(command("context", "c", "--at", at, "--json")) == expected
    assert "at version 4; the nearest is at version 5" in command("context", "c", "--at", 4, code=1)
    assert "the nearest is at version 1" in command("context", "c", "--at", "2001-01-01 09:00", code=1)
    assert "expected a time" in command("context", "c", "--at", "yesterday", code=1)
    assert "takes no --input" in command("context", "c", "--at", 1, "--budget", 500, code=1)
    assert "1-4 kept recent" in " ".join(command("context", "c", "--at", 5, "--explain").split())


def test_what_if_predicts_what_the_service_then_does(api, command):
    messages = [system("Be brief. Refunds over $500 need approval."), user("The locker code is heron.")]
    messages += [*chat(90, 30, start=1), user("What did I say the locker code was?"), *chat(6, start=91)]
    api.put("/v1/policies/small", {"budget": 2000})
    api.append("c", *messages, publish=False)

    predicted = json.loads(command("what-if", "small", "--tenant", api.tenant, "--json"))

    bill = Bill()
    for message in messages:
        reply = api.append("live", message, policy="small", context={})
        if message["role"] == "user":
            bill.add(reply["context"]["messages"])
        summary = api.settled("live")["summary"]
    candidate = predicted["candidate"]
    assert (candidate["contexts"], candidate["summaries"]) == (bill.requests, summary["version"])
    assert (candidate["tokens"], candidate["billed"]) == pytest.approx((bill.tokens, bill.cost), rel=0.03)
    assert predicted["current"]["summaries"] == 0
    assert predicted["current"]["tokens"] > candidate["tokens"] > candidate["billed"]


def test_what_if_reads_a_file_and_writes_nothing(recorded, tmp_path):
    file, before = tmp_path / "policy.json", state_of(recorded.settings.database_url)
    file.write_text('{"mode": "full", "budget": 300}', encoding="utf-8-sig")

    assert json.loads(run(recorded, "what-if", file, "--json"))["candidate"]["unfit"] > 0
    assert "2 conversations" in run(recorded, "what-if", file, "--limit", 2)
    assert state_of(recorded.settings.database_url) == before
    file.write_text('{"mode": "fast"}')
    assert "policy.json: mode" in run(recorded, "what-if", file, code=1)
    assert "neither" in run(recorded, "what-if", "mistyped", code=1)


def test_a_dead_letter_is_listed_corrected_and_stored_once(service, api, command, tmp_path):
    service.produce(api.tenant, "c", {"role": "usr", "content": "Hello"}).get(30)
    with Client(api.url, api.key) as client:
        (letter,) = eventually(lambda: client.dead_letters().dead_letters)
        assert "usr" in client.dead_letter(letter.id).value
    other = service.new_tenant()
    assert other.get("/v1/dead-letters")["dead_letters"] == []
    assert other.request("GET", f"/v1/dead-letters/{letter.id}").status == 404
    assert letter.id in command("dead-letters", "list", "--tenant", api.tenant)
    assert "would be refused again: message.role" in command("dead-letters", "resend", letter.id, code=1)

    file = tmp_path / "event.json"
    file.write_text(json.loads(command("dead-letters", "show", letter.id))["value"].replace("usr", "user"))
    service.query("CREATE TABLE resent AS SELECT * FROM dead_letters WHERE id = :id", id=letter.id)
    command("dead-letters", "resend", letter.id, file)
    service.query("INSERT INTO dead_letters TABLE resent; DROP TABLE resent")  # As if the command had died.
    command("dead-letters", "resend", letter.id, file)

    assert "no such dead letter" in command("dead-letters", "resend", letter.id, file, code=1)
    api.append("c", user("Again"))
    assert [message["content"] for message in api.messages("c")] == ["Hello", "Again"]
