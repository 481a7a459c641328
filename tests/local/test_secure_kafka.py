"""Migration and a worker against a real SASL_SSL listener that also demands a client certificate."""

import subprocess

import httpx
import pytest

from ctxstream.local import Servers, Worker, free_port
from ctxstream.local.downloads import postgres_bin
from ctxstream.local.process import run
from ctxstream.local.worker import ctxstream_command

API_KEY = "ctx_" + "5ec0de" * 8
PASSWORD = "correct-horse"


def self_signed(folder, name):
    certificate, key = folder / f"{name}.crt", folder / f"{name}.key"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -addext subjectAltName=IP:127.0.0.1"
    files = ["-subj", f"/CN={name}", "-out", certificate, "-keyout", key]
    subprocess.run([postgres_bin() / "openssl", *request.split(), *files], check=True, capture_output=True)
    return certificate, key


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secure")
    broker_certificate, broker_key = self_signed(folder, "broker")
    client_certificate, client_key = self_signed(folder, "client")
    address = f"127.0.0.1:{free_port()}"
    properties = {
        "listeners": f"SASL_SSL://{address}",
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl_ssl.plain.sasl.jaas.config": (
            f'org.apache.kafka.common.security.plain.PlainLoginModule required user_worker="{PASSWORD}";'
        ),
        "listener.name.sasl_ssl.ssl.client.auth": "required",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.key": broker_key.read_text(),
        "ssl.keystore.certificate.chain": broker_certificate.read_text(),
        "ssl.truststore.type": "PEM",
        "ssl.truststore.certificates": client_certificate.read_text(),
    }
    with Servers(folder / "servers", broker_properties=properties) as servers:
        yield {
            **servers.environment,
            "CTXSTREAM_API_KEY": API_KEY,
            "CTXSTREAM_KAFKA": address,
            "CTXSTREAM_KAFKA_SECURITY_PROTOCOL": "SASL_SSL",
            "CTXSTREAM_KAFKA_USERNAME": "worker",
            "CTXSTREAM_KAFKA_PASSWORD": PASSWORD,
            "CTXSTREAM_KAFKA_CA_FILE": str(broker_certificate),
            "CTXSTREAM_KAFKA_CERT_FILE": str(client_certificate),
            "CTXSTREAM_KAFKA_KEY_FILE": str(client_key),
        }


def test_a_message_travels_over_sasl_and_tls(environment, tmp_path):
    run("migrate", ctxstream_command(environment, "migrate"), tmp_path / "migrate.log")
    with Worker(environment, log=tmp_path / "worker.log") as worker:
        reply = httpx.post(
            f"{worker.url}/v1/conversations/secure/messages",
            headers={"Authorization": f"Bearer {API_KEY}"},
            json={"messages": [{"role": "user", "content": "Sealed"}], "context": {}},
            timeout=60,
        )
    assert reply.raise_for_status().json()["context"]["messages"][-1] == {"role": "user", "content": "Sealed"}
    assert PASSWORD not in worker.log.read_text()
