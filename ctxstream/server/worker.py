"""One worker process: its agents and its HTTP server, from start to a clean stop."""

import asyncio
import gc
import logging
import signal
import socket
import time
from contextlib import suppress
from typing import Any, Literal

from aiohttp import web

from ctxstream.core.tokens import count
from ctxstream.llm.tokenizer import load_tokenizers
from ctxstream.models.errors import Unavailable
from ctxstream.server.app import make_application
from ctxstream.server.forwarding import PATIENCE_SECONDS, Forwarder
from ctxstream.server.keys import Keys
from ctxstream.server.pressure import Pressure
from ctxstream.server.proxy.upstream import Upstream
from ctxstream.server.startup import wait_for_servers
from ctxstream.settings import Settings, SettingsError
from ctxstream.store import schema
from ctxstream.store.database import Database
from ctxstream.store.partitions import count_partitions, earlier_counts, replay_is_ahead
from ctxstream.store.tenants import peer_secret
from ctxstream.streams.app import Supervisor, start_summarizer, start_windows
from ctxstream.streams.erasure import Eraser
from ctxstream.streams.faust_internals import App
from ctxstream.streams.metrics import Metrics
from ctxstream.streams.pipeline import Pipeline
from ctxstream.streams.retention import apply_retention
from ctxstream.streams.sender import Sender
from ctxstream.streams.services import Services
from ctxstream.streams.summarizer_agent import SummarizerAgent
from ctxstream.streams.usage import Usage

log = logging.getLogger(__name__)

Role = Literal["all", "window", "summarizer"]

DRAIN_SECONDS = 20
CATCH_UP_SECONDS = 2


class WorkerFailed(Exception):
    """One of the worker's loops ended with the exception that is the cause."""


class Worker:
    sender: Sender
    eraser: Eraser

    def __init__(self, services: Services, port: int) -> None:
        settings = services.settings
        self.services = services
        self.port = port
        self.url = settings.advertised_url.rstrip("/") or _own_url(settings.host, port)
        self.usage = Usage(services.database)
        self.keys = Keys(services, self.usage)
        self.upstream = Upstream(settings)
        self.forwarder = Forwarder(services, self.url)
        self.metrics = Metrics(services.database)
        self.pressure = Pressure()
        self.supervisor = Supervisor()
        self.pipeline: Pipeline | None = None
        self.summarizer: SummarizerAgent | None = None
        self.draining = False
        self._apps: list[App] = []

    def unready_reason(self) -> str | None:
        if self.draining:
            return "stopping"
        if not self.services.changes.connected.is_set():
            return "Postgres is unavailable"
        if self.services.kafka.unreachable:
            return "Kafka is unavailable"
        if (shape := self.services.kafka.shape) and not shape.partitions:
            return "Kafka has no event topic. To go on with an empty one, run `ctxstream partitions accept`."
        if not (pipeline := self.pipeline):
            return None
        if pipeline.continuity.halted:
            return " ".join(pipeline.continuity.halted.values())
        # Requests wait out a routine rebalance, which involves every worker at once.
        if not pipeline.claimed and time.monotonic() - pipeline.unclaimed_since > PATIENCE_SECONDS:
            return "waiting for Kafka to assign partitions"
        return None

    async def serve(self, role: Role) -> None:
        stop = asyncio.Event()
        for signum in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(signum, stop.set)
        with socket.create_server((self.services.settings.host, self.port), backlog=2048) as listener:
            stopped: asyncio.Future[Any] = asyncio.create_task(stop.wait())
            starting = asyncio.create_task(self._start_agents(role))
            await asyncio.wait([stopped, starting], return_when=asyncio.FIRST_COMPLETED)
            if not (await asyncio.wait([starting], timeout=2))[0]:
                return  # A server is holding up the start, and no request has been taken.
            starting.result()
            runner = web.AppRunner(make_application(self), access_log=None, shutdown_timeout=DRAIN_SECONDS)
            await runner.setup()
            await web.SockSite(runner, listener, backlog=2048).start()
            # What start-up made never becomes garbage, and windows hold few cycles.
            gc.freeze()
            gc.set_threshold(200_000, 50, 100)
            log.info("Listening on %s", self.url)
            await asyncio.wait([stopped, self.supervisor.failure], return_when=asyncio.FIRST_COMPLETED)
            if self.supervisor.failure.done():
                raise WorkerFailed from self.supervisor.failure.exception()
            await self._drain(runner)

    async def _start_agents(self, role: Role) -> None:
        self.supervisor.spawn(self.services.changes.run(), self.forwarder.watch_owners(), self.metrics.keep_saving())
        self.supervisor.spawn(self.services.kafka.run())
        await self.services.changes.connected.wait()
        self.keys.peer_secret = await self.services.database.run(peer_secret)
        if role != "summarizer":
            self.forwarder.owner = await start_windows(self.services, self.url, self.supervisor, self.usage)
            self.pipeline = self.forwarder.owner.pipeline
            self.pipeline.observers.append(self.metrics.note_flush)
            self._apps.append(self.pipeline.app)
        if role != "window":
            self.summarizer = await start_summarizer(self.services, self.supervisor)
            self.summarizer.observers.append(self.metrics.note_job)
            self._apps.append(self.summarizer.app)
        self.sender = Sender(self._apps[0].producer, self.services)
        self.eraser = Eraser(self.services, self.sender)
        self.supervisor.spawn(self.usage.run(), apply_retention(self.services.database, self.eraser))

    async def _drain(self, runner: web.AppRunner) -> None:
        """Finishes the requests under way, then leaves the groups so that others take over at once."""
        self.draining = True
        await runner.cleanup()
        if self.pipeline:
            await _catch_up(self.pipeline, self.sender)
        with suppress(TimeoutError, Unavailable):
            async with asyncio.timeout(5):
                await self.supervisor.cancel()
                if self.summarizer:
                    await self.summarizer.hand_back()
                await asyncio.gather(*(app.consumer.leave() for app in self._apps))
                await asyncio.gather(*(app.producer.stop() for app in self._apps))
                await self.metrics.save()
        await self.forwarder.close()
        await self.upstream.close()
        await self.services.summarizer.aclose()


async def _catch_up(pipeline: Pipeline, sender: Sender) -> None:
    """Gives what was acknowledged a moment to be folded and published. The next owner would do it otherwise."""
    tenure, deadline = pipeline.tenure, time.monotonic() + CATCH_UP_SECONDS
    goals = [
        (each, max(each.fetched, each.end, sender.ends.get(number, 0))) for number, each in tenure.partitions.items()
    ]
    while tenure is pipeline.tenure and time.monotonic() < deadline:
        if all(partition.stored_published >= goal for partition, goal in goals):
            return
        pipeline.tick()
        await asyncio.sleep(0.02)


async def run_worker(settings: Settings, port: int, role: Role) -> None:
    settings.require("kafka", "database_url")
    database = Database(settings.database_url)
    wait_for_servers(settings, database)
    with database.transaction() as connection:
        partitions = schema.is_current(connection) and count_partitions(connection)
        earlier = earlier_counts(connection) if partitions else []
        if partitions and replay_is_ahead(connection):
            raise SettingsError("A replay into this database is not finished. Run `ctxstream replay` again.")
    if not partitions:
        raise SettingsError("The database is not ready for this release. Run `ctxstream migrate`.")
    count("")  # Loads the vocabulary before the first message needs it.
    load_tokenizers(settings)
    await Worker(Services(settings, database, partitions, earlier), port).serve(role)


def _own_url(host: str, port: int) -> str:
    return f"http://{socket.gethostbyname(socket.gethostname()) if host == '0.0.0.0' else host}:{port}"
