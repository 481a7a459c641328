"""Sends requests' events through Kafka in groups, since a round trip costs as much as several events."""

import asyncio

LONGEST_WAIT_SECONDS = 0.02  # A slow partition holds up no others.


class Convoy:
    """An event leaves at once if none is under way. Otherwise it leaves with all others when those are committed."""

    def __init__(self) -> None:
        self._under_way: asyncio.TimerHandle | None = None
        self._departure: asyncio.Event | None = None

    def join(self) -> asyncio.Event | None:
        """What to wait for, if anything."""
        if not self._under_way:
            self._leave()
            return None
        self._departure = self._departure or asyncio.Event()
        return self._departure

    def arrived(self) -> None:
        if self._under_way:
            self._under_way.cancel()
        departure, self._departure, self._under_way = self._departure, None, None
        if departure:
            self._leave()
            departure.set()

    def _leave(self) -> None:
        self._under_way = asyncio.get_running_loop().call_later(LONGEST_WAIT_SECONDS, self.arrived)
