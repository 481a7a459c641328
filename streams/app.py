"""The Faust apps. Windows and summaries have a consumer group each, so that one side's restarts spare the other."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from ctxstream.streams.builder_agent import BuilderAgent
from ctxstream.streams.failover import evict_dead_workers
from ctxstream.streams.faust_internals import App, FetchSchema
from ctxstream.streams.owner import Owner
from ctxstream.streams.pipeline import Pipeline
from ctxstream.streams.services import Services
from ctxstream.streams.shortcut import Shortcut
from ctxstream.streams.summarizer_agent import SummarizerAgent
from ctxstream.streams.usage import WINDOW, Usage
from ctxstream.streams.window_agent import WindowAgent


class Supervisor:
    """Runs loops that must not end. Faust would restart a failed agent and drop its event; here the worker exits."""

    def __init__(self) -> None:
        self.failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._tasks: list[asyncio.Task[None]] = []

    def spawn(self, *loops: Coroutine[Any, Any, None]) -> None:
        self._tasks += [asyncio.create_task(self._guard(loop)) for loop in loops]

    def add_agent(self, app: App, name: str, source: Any, consume: Callable[[Any], Awaitable[None]]) -> None:
        async def agent(stream: Any) -> None:
            await self._guard(consume(stream))

        app.agent(source, name=name)(agent)

    async def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _guard(self, loop: Awaitable[None]) -> None:
        try:
            await loop
        except Exception as error:
            if not self.failure.done():
                self.failure.set_exception(error)


async def start_windows(services: Services, url: str, supervisor: Supervisor, usage: Usage) -> Owner:
    topics = services.topics
    app = App(topics.window_group, services.settings)
    pipeline = Pipeline(app, services, url)
    app.Table("windows", changelog_topic=app.topic(topics.windows)).data.data = pipeline.windows.rows  # type: ignore[attr-defined]
    # Postgres shares usage between workers, so this table's changelog is never written.
    app.Table("usage").using_window(WINDOW).table.data.data = usage.rows  # type: ignore[attr-defined]
    pipeline.observers.append(usage.note)
    shortcut = Shortcut(pipeline)
    window, builder, owner = WindowAgent(pipeline, shortcut), BuilderAgent(pipeline), Owner(pipeline, shortcut)
    supervisor.add_agent(app, "window", app.topic(topics.events, schema=FetchSchema()), window.consume)
    supervisor.add_agent(app, "builder", pipeline.to_builder, builder.consume)
    await app.start()
    supervisor.spawn(
        app.watch(),
        evict_dead_workers(services, app.member_name),
        pipeline.run(),
        pipeline.keep_house(),
        pipeline.continuity.watch(),
        pipeline.expire_replies(),
        window.write_changelog(),
        window.wake_summarizers(),
        builder.erase_late_contexts(),
        owner.convoy.run(),
    )
    return owner


async def start_summarizer(services: Services, supervisor: Supervisor) -> SummarizerAgent:
    topics = services.topics
    app = App(topics.summarizer_group, services.settings)
    agent = SummarizerAgent(app, services)
    supervisor.add_agent(app, "summarizer", app.topic(topics.summary_requests, schema=FetchSchema()), agent.consume)
    await app.start()
    supervisor.spawn(app.watch(), agent.claim_jobs(), agent.renew_leases(), services.retriever.run())
    return agent
