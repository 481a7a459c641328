"""Sends requests' events through Kafka in groups, since a round trip costs as much as several events."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

T = TypeVar("T")

LONGEST_WAIT_SECONDS = 0.02  # A slow partition holds up no others.


class Convoy(Generic[T]):
    """An event leaves at once if none is under way. Otherwise it leaves with all others when those have arrived."""

    def __init__(self, send: Callable[[T], Awaitable[None]]) -> None:
        self._send = send
        self._waiting: list[T] = []
        self._joined, self._arrived = asyncio.Event(), asyncio.Event()

    def join(self, event: T) -> None:
        self._waiting.append(event)
        self._joined.set()

    def arrived(self) -> None:
        self._arrived.set()

    async def run(self) -> None:
        while True:
            await self._joined.wait()
            self._joined.clear()
            self._arrived.clear()
            group, self._waiting = self._waiting, []
            for event in group:
                await self._send(event)
            overdue = asyncio.get_running_loop().call_later(LONGEST_WAIT_SECONDS, self.arrived)
            await self._arrived.wait()
            overdue.cancel()
