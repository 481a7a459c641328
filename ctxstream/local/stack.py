"""The whole local stack: servers, schema, topics and workers."""

import os
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import NoReturn, Self

from ctxstream.local.folder import Folder, write_private
from ctxstream.local.ports import HOST
from ctxstream.local.process import run, stop_together
from ctxstream.local.servers import Servers
from ctxstream.local.worker import Worker, ctxstream_command
from ctxstream.settings import Settings

DEFAULTS = {"CTXSTREAM_SESSION_TIMEOUT": "4"}
# The shell may hold these for some other deployment.
LOOPBACK = {"CTXSTREAM_HOST": HOST, "CTXSTREAM_ADVERTISED_URL": "", "CTXSTREAM_KAFKA_SECURITY_PROTOCOL": "PLAINTEXT"}
WATCH_SECONDS = 0.25
RESTART_GAP_SECONDS = 3


class Stack:
    """Runs everything for the length of a `with` block. `DIR/env` exists from when all is ready until the end.

    `environment` is what that file holds; `worker_environment` is what one more `Worker` would need.
    """

    def __init__(
        self,
        dir: str | Path,
        port: int | None = None,
        workers: int = 1,
        extra_environment: Mapping[str, str] | None = None,
        *,
        brokers: int = 1,
        report: Callable[[str], object] = lambda step: None,
    ) -> None:
        self.servers = Servers(dir, brokers)
        self.dir = self.servers.dir
        self.env_file = self.dir / "env"
        self._port, self._worker_count, self._report = port, workers, report
        inherited = {name: os.environ.get(name) or value for name, value in DEFAULTS.items()}
        self._overrides = {**inherited, **LOOPBACK, **(extra_environment or {})}

    def __enter__(self) -> Self:
        Settings.from_environment({**os.environ, **self._overrides})  # A bad setting fails before anything starts.
        with ExitStack() as cleanup:
            folder = self.servers.claim_folder(cleanup)
            self.env_file.unlink(missing_ok=True)
            port = folder.port("worker-1", self._port)
            self.url = f"http://{HOST}:{port}"

            self._report("Starting Kafka and Postgres")
            self.servers.start_in(folder, cleanup)
            self._configure(folder)
            self._report("Migrating the schema and topics")
            run("Migrating", ctxstream_command(self.worker_environment, "migrate"), folder.log("migrate"))
            self._start_workers(folder, port, cleanup)

            cleanup.callback(self.env_file.unlink, missing_ok=True)
            write_private(self.env_file, "".join(f"{name}={value}\n" for name, value in self.environment.items()))
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def supervise(self) -> NoReturn:
        """Restart whatever exits, until interrupted."""
        next_restart = dict.fromkeys([*self.servers.services, *self.workers], 0.0)
        while True:
            for service, earliest in next_restart.items():
                if not service.running and time.monotonic() >= earliest:
                    self._report(f"{service.name} exited; restarting it. Its log is {service.log}")
                    service.launch()
                    next_restart[service] = time.monotonic() + RESTART_GAP_SECONDS
            time.sleep(WATCH_SECONDS)

    def _configure(self, folder: Folder) -> None:
        generated = {
            "CTXSTREAM_URL": self.url,
            "CTXSTREAM_API_KEY": "ctx_" + folder.secret("api-key"),
            "CTXSTREAM_ADMIN_KEY": "ctx_" + folder.secret("admin-key"),
            **self.servers.environment,
        }
        self.worker_environment = {**generated, **self._overrides}
        self.environment = {name: self.worker_environment[name] for name in generated}
        self.api_key = self.environment["CTXSTREAM_API_KEY"]
        self.admin_key = self.environment["CTXSTREAM_ADMIN_KEY"]

    def _start_workers(self, folder: Folder, first_port: int, cleanup: ExitStack) -> None:
        self.workers: list[Worker] = []
        cleanup.callback(stop_together, self.workers)
        for number in range(1, self._worker_count + 1):
            self._report(f"Starting worker {number} of {self._worker_count}")
            name = f"worker-{number}"
            port = first_port if number == 1 else folder.port(name)
            self.workers.append(Worker(self.worker_environment, port, log=folder.log(name)).start())
        for worker in self.workers:
            worker.wait_ready()
