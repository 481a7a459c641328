"""Starting before the servers, losing them, too much work, and stopping."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from itertools import count
from urllib.parse import urlsplit

import pytest
import urllib3

from ctxstream.local import Servers, Worker
from ctxstream.models import limits
from ctxstream.models.errors import Overloaded
from ctxstream.server.pressure import Allowance
from tests.deployment import Deployment, eventually
from tests.operations.probes import exit_status, readiness
from tests.pipeline.chat import chat

MESSAGES = "/v1/conversations/c/messages"


def test_a_worker_waits_for_its_servers_says_when_they_are_gone_and_drains(tmp_path):
    with Servers(tmp_path / "servers") as servers, ExitStack() as cleanup:
        site = cleanup.enter_context(Deployment(servers.environment, tmp_path, workers=0, partitions=1))
        (broker,) = servers.brokers
        servers.postgres.stop()
        worker = site.add_worker(wait=False)
        eventually(lambda: "Waiting for Postgres" in site.logs())
        servers.postgres.start()
        site.database.engine.dispose()
        worker.wait_ready()

        broker.kill()
        early = Worker(site.environment, log=tmp_path / "early.log").start()
        cleanup.callback(early.kill)
        eventually(lambda: "Waiting for Kafka" in early.log.read_text())
        assert exit_status(early) == 0
        eventually(lambda: readiness(worker) == "Kafka is unavailable")
        refused = site.api.request("POST", MESSAGES, {"messages": chat(1), "wait": False})
        assert (refused.status, refused.headers["Retry-After"]) == (503, "1")

        broker.launch()
        servers.postgres.stop()
        eventually(lambda: readiness(worker) == "Postgres is unavailable")
        servers.postgres.start()
        site.database.engine.dispose()
        eventually(lambda: readiness(worker) == "ready")
        site.api.append("c", *chat(1))

        def write(writer):
            statuses = {}
            with suppress(urllib3.exceptions.HTTPError):
                for number in count(writer * 100_000):
                    body = {"messages": chat(1, start=number), "wait": bool(writer % 2)}
                    statuses[f"m{number}"] = site.api.request("POST", MESSAGES, body).status
            return statuses

        with ThreadPoolExecutor(4) as writers:
            results = writers.map(write, range(1, 5))
            eventually(lambda: site.api.state("c")["message_count"] > 50)
            assert exit_status(worker) == 0
        statuses = {name: status for each in results for name, status in each.items()}
        assert set(statuses.values()) == {200, 202}
        assert statuses.keys() <= {row.message_id for row in site.query("SELECT message_id FROM events")}
        assert "Traceback" not in site.logs() + early.log.read_text()
        assert 0 < site.logs().count("Unable to update metadata") < 10


def test_a_routine_rebalance_leaves_a_worker_ready(service):
    joining = Worker(service.environment, log=service.folder / "joining.log").start()
    seen = set()

    def owners_after_a_look():
        seen.update(map(readiness, service.workers))
        return {row.owner for row in service.query("SELECT owner FROM partitions")}

    try:
        eventually(lambda: joining.url in owners_after_a_look())
    finally:
        joining.stop()
        eventually(lambda: owners_after_a_look() == {worker.url for worker in service.workers})
    assert seen == {"ready"}


def test_one_tenant_cannot_take_a_whole_allowance():
    allowance = Allowance("requests", 4)
    for tenant in "aabb":
        allowance.take(tenant, 1)
    allowance.give_back("b", 1)
    with pytest.raises(Overloaded):
        allowance.take("a", 1)
    allowance.take("c", 1)
    with pytest.raises(Overloaded):
        allowance.take("d", 1)


def test_too_many_bytes_in_flight_get_503_and_spare_other_tenants(api, service):
    address, share = urlsplit(api.url), limits.BYTES_IN_FLIGHT // 2 // 8
    head = (
        f"POST {MESSAGES} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {api.key}\r\nContent-Length: {share + 1}\r\n\r\n"
    )

    def post(client):
        return client.request("POST", MESSAGES, {"messages": chat(1)})

    def while_uploading():
        """A probe that overlaps the last upload has that upload refused instead, so this may take another try."""
        with ExitStack() as uploads, suppress(ConnectionError):
            for _ in range(8):
                upload = uploads.enter_context(closing(socket.create_connection((address.hostname, address.port))))
                upload.sendall(head.encode() + b" " * (share - 1))
            time.sleep(0.3)
            return (own := post(api)).status == 503 and (own, post(service.new_tenant()))

    own, other = eventually(while_uploading)
    assert (own.headers["Retry-After"], other.status) == ("1", 200)
    eventually(lambda: post(api).status == 200)


def test_appends_that_do_not_wait_are_refused_under_a_large_lag(deploy):
    with deploy(workers=0, partitions=1) as site:
        site.query("UPDATE partitions SET next_offset = :at", at=2 - limits.UNREAD_RECORDS)
        site.add_worker(role="summarizer")

        def post():
            return site.api.request("POST", MESSAGES, {"messages": chat(1), "wait": False})

        replies = [post() for _ in range(4)]
        assert [(each.status, each.headers.get("Retry-After")) for each in replies] == [(202, None)] * 3 + [(503, "5")]
        site.query("UPDATE partitions SET next_offset = 3")
        eventually(lambda: post().status == 202)
