from contextlib import closing

import psycopg2
import pytest
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.admin import NewTopic

from ctxstream.local import Servers, StackError
from ctxstream.local.process import log_is_abandoned


def query(url, sql):
    with closing(psycopg2.connect(url)) as connection, connection, connection.cursor() as cursor:
        cursor.execute(sql)
        return cursor.fetchall()


def send(addresses, value):
    with closing(KafkaProducer(bootstrap_servers=addresses, acks="all")) as producer:
        producer.send("kept", value).get(60)


def test_acknowledged_writes_survive_killing_the_leader_and_postgres(tmp_path):
    with Servers(tmp_path, brokers=3) as servers:
        addresses = servers.environment["CTXSTREAM_KAFKA"].split(",")
        with closing(KafkaAdminClient(bootstrap_servers=addresses)) as admin:
            admin.create_topics([NewTopic("kept", 1, 3)])
            send(addresses, b"before")
            leader = admin.describe_topics(["kept"])[0]["partitions"][0]["leader_id"]
        servers.brokers[leader - 1].kill()

        url = servers.postgres.url
        query(url, "CREATE EXTENSION vector; CREATE TABLE kept AS SELECT '[1,2]'::vector AS value; SELECT 1")
        servers.postgres.kill()
        servers.postgres.start()
        assert query(url, "SELECT value FROM kept") == [("[1,2]",)]
        assert query(url, "SELECT current_setting('fsync'), current_setting('synchronous_commit')") == [("on", "on")]
        with pytest.raises(psycopg2.OperationalError, match="password authentication failed"):
            psycopg2.connect(url, password="wrong")

        survivors = [broker.address for broker in servers.brokers if broker.running]
        send(survivors, b"after")
        reading = {"auto_offset_reset": "earliest", "consumer_timeout_ms": 60_000}
        with closing(KafkaConsumer("kept", bootstrap_servers=survivors, **reading)) as consumer:
            assert [next(consumer).value, next(consumer).value] == [b"before", b"after"]
        for broker in servers.brokers:
            broker.kill()  # Quicker than a clean stop without a quorum.


def test_a_failed_start_names_the_cause_and_leaves_no_process(tmp_path):
    servers = Servers(tmp_path, broker_properties={"listeners": "NONSENSE"})
    with pytest.raises(StackError, match="NONSENSE"), servers:
        pass
    assert all(log_is_abandoned(service.log) for service in servers.services)
