"""The tumbling table `usage`: each tenant's requests and tokens per minute, as this worker knows them."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass

from faust.windows import TumblingWindow

from ctxstream.models.errors import Unavailable
from ctxstream.store import usage
from ctxstream.store.database import Database
from ctxstream.streams.flush import Flush

WINDOW_SECONDS = 60
SHARE_SECONDS = 1.0
WINDOW = TumblingWindow(WINDOW_SECONDS)

Range = tuple[float, float]


@dataclass(slots=True)
class Tally:
    requests: int = 0
    tokens: int = 0
    shared_requests: int = 0  # The part of each that Postgres has.
    shared_tokens: int = 0
    refused: int = 0  # At this worker.


class Usage:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._sharing = asyncio.Lock()
        self._range: Range = (0, 0)
        self.ends = 0.0  # When the current window does.
        self.rows: dict[tuple[str, Range], Tally] = {}  # Keyed as Faust keys a windowed table.

    def current(self, tenant: str) -> Tally:
        key = (tenant, self._current_range())
        return self.rows.get(key) or self.rows.setdefault(key, Tally())

    def note(self, flush: Flush) -> None:
        """Counts the messages that a flush stored and the contexts that it built, by whatever path they came."""
        for (tenant, _), effects in flush.opened.items():
            if effects.events:
                self.current(tenant).tokens += sum([event.tokens for event in effects.events])
        for tenant, built in flush.built:
            self.current(tenant).tokens += built.prompt.tokens

    async def run(self) -> None:
        while True:
            await asyncio.sleep(SHARE_SECONDS)
            with suppress(Unavailable):  # What was not added is added next time.
                await asyncio.shield(self.share())

    async def share(self) -> None:
        """Adds what was counted here to Postgres, takes over what other workers counted, and expires old windows."""
        async with self._sharing:
            current = self._current_range()
            minute = int(current[0])
            unshared = [
                (tally, usage.Count(tenant, int(start), requests, tally.tokens - tally.shared_tokens))
                for (tenant, (start, _)), tally in self.rows.items()
                if (requests := tally.requests - tally.shared_requests) or tally.tokens != tally.shared_tokens
            ]
            past = [key for key in self.rows if key[1] != current]
            totals = await self._database.run(usage.exchange, [count for _, count in unshared], minute)
            for tally, count in unshared:
                tally.shared_requests += count.requests
                tally.shared_tokens += count.tokens
            for total in totals:
                tally = self.rows.setdefault((total.tenant, current), Tally())
                tally.requests += total.requests - tally.shared_requests
                tally.tokens += total.tokens - tally.shared_tokens
                tally.shared_requests, tally.shared_tokens = total.requests, total.tokens
            for key in past:
                del self.rows[key]
            if past:
                await self._database.run(usage.expire, minute)

    def _current_range(self) -> Range:
        if (now := time.time()) >= self.ends:
            start = now - now % WINDOW_SECONDS
            self._range, self.ends = WINDOW.current(start + 1), start + WINDOW_SECONDS
        return self._range
