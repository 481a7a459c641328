from contextlib import closing

import msgspec
import pytest
from kafka import KafkaAdminClient

from ctxstream.client import InvalidInput, Producer, TooLarge, Unavailable
from ctxstream.kafka_options import kafka_python_options
from ctxstream.settings import Settings, SettingsError


def test_messages_arrive_once_and_in_order(service, api):
    with Producer(api.tenant, settings=service.settings) as producer:
        ids = [id for number in range(200) for id in producer.append("a/b", f"Message {number}", user="ada")]
        producer.append("a/b", {"id": ids[0], "role": "user", "content": "Message 0"})
        ids += producer.append("a/b", "x " * 490_000)
    assert api.settled("a/b", messages=201)["user"] == "ada"
    assert [message["id"] for message in api.messages("a/b")] == ids


def test_what_cannot_be_delivered_is_refused_at_once(service, api):
    with Producer(api.tenant, settings=service.settings) as producer:
        with pytest.raises(TooLarge, match="1,000,000"):
            producer.append("chat", "x" * 1_000_000)
        with pytest.raises(InvalidInput, match="conversation"):
            producer.append("", "Hi")


def test_a_failed_delivery_is_raised(service, api):
    settings = msgspec.structs.replace(service.settings, topic_prefix=api.tenant)
    topic = f"{api.tenant}.events"
    with closing(KafkaAdminClient(**service.kafka_options)) as admin:
        admin.create_topics({topic: {"num_partitions": 1, "configs": {"max.message.bytes": "500"}}})
        try:
            with pytest.raises(Unavailable, match="did not acknowledge 1"), Producer(settings=settings) as producer:
                producer.append("chat", "x" * 1000)
        finally:
            admin.delete_topics([topic])


def test_sasl_over_tls_checks_the_broker_and_needs_credentials():
    secured = {"kafka": "a:1, b:2", "kafka_security_protocol": "SASL_SSL", "kafka_username": "app"}
    options = kafka_python_options(Settings(**secured, kafka_password="secret"))
    assert (options["bootstrap_servers"], options["sasl_plain_password"]) == (["a:1", "b:2"], "secret")
    assert options["ssl_context"].check_hostname
    with pytest.raises(SettingsError, match="CTXSTREAM_KAFKA_PASSWORD"):
        kafka_python_options(Settings(**secured))
    with pytest.raises(SettingsError, match="CTXSTREAM_KAFKA_CA_FILE"):
        kafka_python_options(Settings(**secured, kafka_ca_file="missing.pem"))
