"""The partition on which a conversation belongs."""

from collections.abc import Callable
from functools import lru_cache

from ctxstream.models.events import event_key

Locate = Callable[[str, str], int]


def locator(partitions: int) -> Locate:
    """Agrees with the default partitioner of Java's client, aiokafka and kafka-python."""
    from aiokafka.partitioner import murmur2  # Slow to import, and most users of the SDK never need it.

    @lru_cache(maxsize=65_536)
    def locate(tenant: str, conversation: str) -> int:
        return int(murmur2(event_key(tenant, conversation)) & 0x7FFFFFFF) % partitions

    return locate
