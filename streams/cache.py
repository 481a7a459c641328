"""A bounded cache of what Postgres says, emptied by change notices."""

import asyncio
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Cache(Generic[K, V]):
    def __init__(self, load: Callable[[K], Awaitable[V]], size: int = 20_000) -> None:
        self._load = load
        self._size = size
        self._values: OrderedDict[K, V] = OrderedDict()
        self._loads: dict[K, asyncio.Task[V]] = {}
        self.peek = self._values.get

    async def get(self, key: K) -> V:
        if key in self._values:
            self._values.move_to_end(key)
            return self._values[key]
        if key not in self._loads:
            self._loads[key] = asyncio.create_task(self._fill(key))
        return await asyncio.shield(self._loads[key])

    def forget(self, key: K) -> None:
        self._values.pop(key, None)
        self._loads.pop(key, None)

    def clear(self) -> None:
        self._values.clear()
        self._loads.clear()

    async def _fill(self, key: K) -> V:
        try:
            value = await self._load(key)
        finally:
            # If the key was forgotten meanwhile, the value may be from before the change.
            if current := self._loads.get(key) is asyncio.current_task():
                del self._loads[key]
        if current and value is not None:
            self._values[key] = value
            if len(self._values) > self._size:
                self._values.popitem(last=False)
        return value
