"""Apache Kafka in KRaft mode: each node is both broker and controller."""

import base64
import os
from collections.abc import Mapping
from pathlib import Path

from ctxstream.local.downloads import java, kafka_jars
from ctxstream.local.folder import Folder, write_private
from ctxstream.local.ports import HOST, accepts_connections
from ctxstream.local.process import Command, Service, run

JVM_FLAGS = (
    "-Xms160m",
    "-Xmx1g",
    "-XX:+UseSerialGC",
    # On few cores, the optimizing compiler spends more CPU in the first minutes than it saves.
    "-XX:TieredStopAtLevel=1",
    "-XX:-UsePerfData",
    "-XX:+ExitOnOutOfMemoryError",
    "-Djava.net.preferIPv4Stack=true",
    "-Dlog4j2.configurationFile=log4j2.properties",
)
LOGGING = {
    "appender.out.type": "Console",
    "appender.out.name": "out",
    "appender.out.layout.type": "PatternLayout",
    "appender.out.layout.pattern": "%d %p %m (%c)%n",
    "rootLogger.level": "WARN",
    "rootLogger.appenderRef.out.ref": "out",
}
PROPERTIES = {
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "listener.security.protocol.map": (
        "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL"
    ),
    "log.dirs": "data",
    "auto.create.topics.enable": "false",
    "group.initial.rebalance.delay.ms": "0",
    "group.min.session.timeout.ms": "2000",
    # A killed node's partitions move, and the node may rejoin, only once its session has run out.
    "broker.session.timeout.ms": "4000",
    "broker.heartbeat.interval.ms": "500",
    "metadata.max.idle.interval.ms": "0",
    "offsets.topic.num.partitions": "2",
    "transaction.state.log.num.partitions": "2",
    "log.index.size.max.bytes": "1048576",
    "log.segment.bytes": "134217728",
    "log.cleaner.dedupe.buffer.size": "16777216",
    "num.network.threads": "1",
    "num.io.threads": "2",
    "background.threads": "2",
    "group.coordinator.threads": "1",
}


def write_properties(path: Path, properties: Mapping[str, str]) -> None:
    escaped = {name: value.replace("\\", "\\\\").replace("\n", "\\n") for name, value in properties.items()}
    write_private(path, "".join(f"{name}={value}\n" for name, value in escaped.items()))


class Broker(Service):
    def __init__(self, folder: Folder, node_id: int, controller_port: int, properties: Mapping[str, str]) -> None:
        super().__init__(f"Kafka broker {node_id}", folder.log(f"kafka-{node_id}"))
        self.node_id = node_id
        self.port = folder.port(f"kafka-{node_id}")
        self.address = f"{HOST}:{self.port}"
        self._home = folder.path / f"kafka-{node_id}"
        self._cluster_id = base64.urlsafe_b64encode(bytes.fromhex(folder.secret("cluster"))[:16]).decode().rstrip("=")
        listeners = f"PLAINTEXT://{self.address}", f"CONTROLLER://{HOST}:{controller_port}", properties.get("listeners")
        self._properties = {**properties, "node.id": str(node_id), "listeners": ",".join(filter(None, listeners))}
        self._java = java(), *JVM_FLAGS, "-cp", kafka_jars() / "*"

    def _prepare(self) -> Command:
        self._home.mkdir(mode=0o700, exist_ok=True)
        write_properties(self._home / "server.properties", self._properties)
        write_properties(self._home / "log4j2.properties", LOGGING)
        if not (self._home / "data" / "meta.properties").exists():
            arguments = "format", f"--cluster-id={self._cluster_id}", "--config=server.properties"
            run("Formatting Kafka's storage", self._command("kafka.tools.StorageTool", *arguments), self.log)
        return self._command("kafka.Kafka", "server.properties")

    def _command(self, *arguments: str) -> Command:
        # Java reads file names in the locale's encoding.
        return Command([*self._java, *arguments], {**os.environ, "LC_ALL": "C.UTF-8"}, self._home)

    def _answers(self) -> bool:
        # A broker opens its port only after it has caught up and the controller has let it in.
        return accepts_connections(self.port)


def cluster(folder: Folder, size: int, extra_properties: Mapping[str, str]) -> list[Broker]:
    controllers = {node: folder.port(f"controller-{node}") for node in range(1, size + 1)}
    replicas = min(size, 3)
    in_sync = replicas // 2 + 1
    properties = {
        **PROPERTIES,
        "controller.quorum.voters": ",".join(f"{node}@{HOST}:{port}" for node, port in controllers.items()),
        # Signing off needs a quorum, which the last of several nodes would wait for in vain.
        "controlled.shutdown.enable": str(size == 1).lower(),
        "default.replication.factor": str(replicas),
        "offsets.topic.replication.factor": str(replicas),
        "transaction.state.log.replication.factor": str(replicas),
        "min.insync.replicas": str(in_sync),
        "transaction.state.log.min.isr": str(in_sync),
        **extra_properties,
    }
    return [Broker(folder, node, port, properties) for node, port in controllers.items()]
