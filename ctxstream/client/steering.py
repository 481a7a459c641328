"""Chooses the worker for a call. A conversation's calls settle on its owner, which spares forwarding them."""

import random
import time

from ctxstream.partitioner import Locate, locator

AVOID_SECONDS = 60.0  # The search for an owner passes over a worker that failed this lately.


class Steering:
    def __init__(self, workers: int) -> None:
        self._workers = workers
        self._chosen: dict[int | None, int] = {None: random.randrange(workers)}  # By partition.
        self._avoid_until = [0.0] * workers
        self._hint = ""
        self._hashing: tuple[str, Locate] | None = None

    def worker_for(self, conversation: str | None) -> int:
        return self._chosen.get(self._partition(conversation), self._chosen[None])

    def failed(self, worker: int) -> None:
        self._avoid_until[worker] = time.monotonic() + AVOID_SECONDS
        following = (worker + 1) % self._workers
        self._chosen = {each: following if at == worker else at for each, at in list(self._chosen.items())}

    def forwarded(self, worker: int, conversation: str | None, hint: str) -> None:
        """`hint` is the worker's header: the tenant, a slash, and the number of partitions."""
        tenant, _, partitions = hint.partition("/")
        if self._workers == 1 or not conversation or not partitions.isdecimal() or not int(partitions):
            return
        if hint != self._hint:
            self._hint, self._hashing = hint, (tenant, locator(int(partitions)))
        if self.worker_for(conversation) == worker:  # Else a parallel call has moved on already.
            others = ((worker + step) % self._workers for step in range(1, self._workers))
            healthy = (other for other in others if self._avoid_until[other] < time.monotonic())
            self._chosen[self._partition(conversation)] = next(healthy, worker)

    def _partition(self, conversation: str | None) -> int | None:
        if not (conversation and self._hashing):
            return None
        tenant, locate = self._hashing
        return locate(tenant, conversation)
