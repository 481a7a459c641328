"""One worker process: its agents and its HTTP server, from start to a clean stop."""

import asyncio
import gc
import logging
import signal
import socket
from contextlib import suppress
from typing import Any, Literal

from aiohttp import web

from ctxstream.core.tokens import count
from ctxstream.llm.tokenizer import load_tokenizers
from ctxstream.models.errors import Unavailable
from ctxstream.server.app import make_application
from ctxstream.server.forwarding import Forwarder
from ctxstream.server.keys import Keys
from ctxstream.server.proxy.upstream import Upstream
from ctxstream.settings import Settings, SettingsError
from ctxstream.store import schema
from ctxstream.store.database import Database
from ctxstream.store.partitions import count_partitions, replay_is_ahead
from ctxstream.store.tenants import peer_secret
from ctxstream.streams.app import Supervisor, start_summarizer, start_windows
from ctxstream.streams.erasure import Eraser
from ctxstream.streams.faust_internals import App
from ctxstream.streams.metrics import Metrics
from ctxstream.streams.owner import Owner
from ctxstream.streams.pipeline import Pipeline
from ctxstream.streams.retention import apply_retention
from ctxstream.streams.sender import Sender
from ctxstream.streams.services import Services
from ctxstream.streams.summarizer_agent import SummarizerAgent
from ctxstream.streams.usage import Usage

log = logging.getLogger(__name__)

Role = Literal["all", "window", "summarizer"]

DRAIN_SECONDS = 20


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
        if self.pipeline and self.pipeline.halted:
            return "; ".join(self.pipeline.halted.values())
        if self.pipeline and not self.pipeline.claimed:
            return "waiting for Kafka to assign partitions"
        return None

    async def serve(self, role: Role) -> None:
        stop = asyncio.Event()
        for signum in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(signum, stop.set)
        with socket.create_server((self.services.settings.host, self.port), backlog=2048) as listener:
            await self._start_agents(role)
            runner = web.AppRunner(make_application(self), access_log=None, shutdown_timeout=DRAIN_SECONDS)
            await runner.setup()
            await web.SockSite(runner, listener, backlog=2048).start()
            # What start-up made never becomes garbage, and windows hold few cycles.
            gc.freeze()
            gc.set_threshold(50_000, 20, 100)
            log.info("Listening on %s", self.url)
            stopped: asyncio.Future[Any] = asyncio.create_task(stop.wait())
            await asyncio.wait([stopped, self.supervisor.failure], return_when=asyncio.FIRST_COMPLETED)
            if self.supervisor.failure.done():
                raise WorkerFailed from self.supervisor.failure.exception()
            await self._drain(runner)

    async def _start_agents(self, role: Role) -> None:
        self.supervisor.spawn(self.services.changes.run(), self.forwarder.watch_owners(), self.metrics.keep_saving())
        await self.services.changes.connected.wait()
        self.keys.peer_secret = await self.services.database.run(peer_secret)
        if role != "summarizer":
            self.pipeline = await start_windows(self.services, self.url, self.supervisor, self.usage)
            self.pipeline.observers.append(self.metrics.note_flush)
            self._apps.append(self.pipeline.app)
        if role != "window":
            self.summarizer = await start_summarizer(self.services, self.supervisor)
            self.summarizer.observers.append(self.metrics.note_job)
            self._apps.append(self.summarizer.app)
        self.sender = Sender(self._apps[0].producer, self.services)
        self.eraser = Eraser(self.services, self.sender)
        self.supervisor.spawn(self.usage.run(), apply_retention(self.services.database, self.eraser))
        if self.pipeline:
            self.forwarder.owner = Owner(self.pipeline, self.sender)

    async def _drain(self, runner: web.AppRunner) -> None:
        """Finishes the requests under way, then leaves the groups so that others take over at once."""
        self.draining = True
        await runner.cleanup()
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


async def run_worker(settings: Settings, port: int, role: Role) -> None:
    settings.require("kafka", "database_url")
    database = Database(settings.database_url)
    with database.transaction() as connection:
        partitions = schema.is_current(connection) and count_partitions(connection)
        if partitions and replay_is_ahead(connection):
            raise SettingsError("A replay into this database is not finished. Run `ctxstream replay` again.")
    if not partitions:
        raise SettingsError("The database is not ready for this release. Run `ctxstream migrate`.")
    count("")  # Loads the vocabulary before the first message needs it.
    load_tokenizers(settings)
    await Worker(Services(settings, database, partitions), port).serve(role)


def _own_url(host: str, port: int) -> str:
    return f"http://{socket.gethostbyname(socket.gethostname()) if host == '0.0.0.0' else host}:{port}"
