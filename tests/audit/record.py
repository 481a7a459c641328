"""A record with every kind of event in it, and ways to look at it."""

from contextlib import closing

from typer.testing import CliRunner

from ctxstream.cli.main import app
from ctxstream.store.database import Database
from tests.deployment import eventually
from tests.pipeline.chat import chat
from tests.prompts.chat import system, user

ERASED_TEXT = "My name is Zebediah."
STATE = (
    """SELECT key, id, user_id, policy, version, message_count, chain, summary_version, summarized_through
    FROM conversations WHERE version > 0 ORDER BY key""",
    "SELECT conversation, version, kind, seq, at, attributes, body, hash FROM events ORDER BY conversation, version",
    "SELECT conversation, version, through, body, outdated FROM summaries ORDER BY conversation, version",
    """SELECT user_id, conversation, seq, key, value, origin, created_at FROM facts
    WHERE conversation IS NOT NULL AND NOT withdrawn ORDER BY conversation, seq, key, origin""",
    "SELECT id, value FROM dead_letters ORDER BY id",
)


def live_through(deployment):
    api = deployment.api
    api.put("/v1/policies/default", {"budget": 700})
    opening = [system("Be brief."), user("My name is Ann.", id="name"), user("I live in Lisbon.", id="home")]
    api.append("long", *opening, user="ann", context={})
    for start in range(0, 60, 20):
        api.append("long", *chat(20, 20, start), context={"input": "Where do I live?"})
        api.settled("long")
    api.call("PATCH", "/v1/conversations/long/messages/name", {"content": "My name is Anna."})
    api.settled("long")
    api.append("long", system("Be kind."), system("Be right."), *chat(3, start=60), context={})
    api.post("/v1/conversations/long/pop")
    assert api.request("POST", "/v1/conversations/long/messages", {"messages": [user("x", id="m3")]}).status == 409

    api.append("reused", user(ERASED_TEXT), *chat(3), user="zeb", context={})
    deployment.produce("default", "reused", {"role": "nobody", "content": ERASED_TEXT}).get(30)
    api.delete("/v1/conversations/reused")
    api.append("reused", *chat(2), if_version=5, context={})
    api.append("gone", user(ERASED_TEXT), user="zeb")
    deployment.produce("default", "never", {"role": "nobody", "content": ERASED_TEXT}, user="yan").get(30)
    deployment.produce("closed", "never", {"role": "nobody", "content": ERASED_TEXT}).get(30)
    deployment.producer.send(deployment.topics.events, f'{{"tenant":"closed","a":"{ERASED_TEXT}"}}'.encode()).get(30)
    deployment.admin.post("/v1/tenants", {"id": "closed"})
    deployment.admin.delete("/v1/tenants/closed")
    api.delete("/v1/users/yan")
    api.delete("/v1/users/zeb")

    api.context("claimed", input="Hello", user="bob")
    assert api.request("POST", "/v1/conversations/claimed/messages", {"messages": chat(1), "user": "eve"}).status == 409
    api.append("claimed", user("My name is Bob."))

    for partition in range(4):
        deployment.produce("default", "scattered", user(f"From partition {partition}."), partition).get(30)
    deployment.produce("default", "broken", {"role": "nobody"}).get(30)
    api.settled("scattered", messages=4)
    eventually(lambda: deployment.query("SELECT 1 FROM dead_letters"))
    api.settled("long")


def query(url, *statements):
    with closing(Database(url)) as database, database.transaction() as connection:
        results = [connection.exec_driver_sql(statement) for statement in statements]
        rows = [result.all() if result.returns_rows else [] for result in results]
    return [[[bytes(cell) if isinstance(cell, memoryview) else cell for cell in row] for row in one] for one in rows]


def state_of(url):
    return query(url, *STATE)


def run(deployment, *arguments, code=0, database=None):
    environment = deployment.environment | ({"CTXSTREAM_DATABASE_URL": database} if database else {})
    result = CliRunner().invoke(app, list(map(str, arguments)), env=environment, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output if code else result.stdout
