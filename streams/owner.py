"""Requests to the pipeline, for conversations that this worker owns."""

import asyncio
import itertools
import secrets
import time
from functools import partial
from typing import Any

from ctxstream.core.conversation import Conversation
from ctxstream.models.context import ContextOptions
from ctxstream.models.errors import Unavailable
from ctxstream.models.events import Event, UserNamed
from ctxstream.streams.builder import Build, Outcome
from ctxstream.streams.convoy import Convoy
from ctxstream.streams.flush import Waiter
from ctxstream.streams.pipeline import Pipeline
from ctxstream.streams.sender import Sender
from ctxstream.streams.windows import Name

REPLY_SECONDS = 15

_PROCESS = secrets.token_urlsafe(9)
_counter = itertools.count()


def fresh_id() -> str:
    return f"m{_PROCESS}{next(_counter):x}"


class Owner:
    def __init__(self, pipeline: Pipeline, sender: Sender) -> None:
        self._sender = sender
        self._pipeline = pipeline
        self._services = pipeline.services
        self._convoy = Convoy()
        pipeline.observers.append(lambda flush: self._convoy.arrived() if flush.replies else None)

    def owns(self, name: Name) -> bool:
        return self._services.locate(*name) in self._pipeline.tenure.partitions

    def in_memory(self, name: Name) -> Conversation | None:
        """It may be ahead of Postgres by one flush, so act on it only with `if_version`."""
        return self._pipeline.windows.rows.get(name)

    async def apply(self, event: Event, options: ContextOptions | None = None) -> Outcome:
        """Sends the event through Kafka, and returns once its flush is durable."""
        tenure = self._pipeline.tenure
        reply: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
        request = event.request = fresh_id()
        tenure.waiters[request] = Waiter(reply, options)
        tenure.deadlines[reply] = time.monotonic() + REPLY_SECONDS
        try:
            if departure := self._convoy.join():
                await departure.wait()
            (await self._sender.enqueue(event)).add_done_callback(partial(_fail_undelivered, reply))
            return await reply
        finally:
            tenure.waiters.pop(request, None)
            del tenure.deadlines[reply]

    async def context(self, name: Name, options: ContextOptions) -> Outcome:
        if options.user and not ((held := self.in_memory(name)) and held.user):
            # Whose conversation it is decides what later events do, so a replay has to learn it from the log.
            named = UserNamed(tenant=name[0], conversation=name[1], user=options.user, creates=bool(options.input))
            return await self.apply(named, options)
        tenure = self._pipeline.tenure
        reply: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
        tenure.deadlines[reply] = time.monotonic() + REPLY_SECONDS
        self._pipeline.submit(Build(name, options, reply))
        try:
            return await reply
        finally:
            del tenure.deadlines[reply]


def _fail_undelivered(reply: asyncio.Future[Outcome], delivery: asyncio.Future[Any]) -> None:
    if (delivery.cancelled() or delivery.exception()) and not reply.done():
        reply.set_exception(Unavailable("Kafka is unavailable", retry_after=1))
