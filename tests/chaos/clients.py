"""The generator: clients that write over HTTP and Kafka with retries, and note what they were told.

A conversation has one write under way at a time, so the order of its messages is never in doubt.
"""

import asyncio
import random
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

import msgspec
from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError
from aiokafka.partitioner import murmur2

from ctxstream.client import AsyncClient, CtxstreamError
from tests.chaos import script
from tests.chaos.cluster import EVENTS, PARTITIONS
from tests.chaos.history import CallFailure, Conversation, Write

CHATTERS, STREAMERS, IMPORTERS = 24, 24, 4
THINKING_SECONDS = 0.6
IMPATIENCE = {"timeout": 1, "retry_for": 0}


def home_partition(name):
    return (murmur2(name.encode()) & 0x7FFFFFFF) % PARTITIONS


def event(name, **fields):
    tenant, conversation = name.split("/")
    kind = "message-appended" if "message" in fields else "messages-appended"
    return msgspec.json.encode({"type": kind, "tenant": tenant, "conversation": conversation, **fields})


@dataclass
class Thread:
    """One conversation, as its client sees it."""

    name: str
    noted: Conversation
    partition: int  # Where its client's partitioner puts it.
    with_ids: bool = True
    impatient: bool = False  # Its client times out early, which leaves outcomes unknown.
    said: int = 0

    def next_write(self, count, channel, publish=True):
        last = self.said + count - 1
        owes = publish and channel != "turn" and script.role_of(last) == "user"
        self.noted.writes.append(write := Write(self.said, last, channel, owes))
        self.said += count
        return write

    def messages(self, write):
        messages = [script.message(self.name, number) for number in range(write.first, write.last + 1)]
        if self.with_ids:
            for number, message in enumerate(messages, write.first):
                message["id"] = f"m{number}"
        return messages

    def record(self, write):
        fields = {"user": script.user_of(self.name), "policy": self.noted.policy}
        if write.first == write.last and (write.owes_context or script.role_of(write.last) != "user"):
            return event(self.name, message=self.messages(write)[0], **fields)
        return event(self.name, messages=self.messages(write), publish=write.owes_context, **fields)


class Clients:
    def __init__(self, cluster, history):
        self.history = history
        self.sdk = {
            (tenant, impatient): AsyncClient(cluster.urls, key, **(IMPATIENCE if impatient else {}))
            for tenant, key in cluster.keys.items()
            for impatient in (False, True)
        }
        self.acknowledged = 0
        self.recent = {}  # By client: its conversation, and its last write that Kafka is known to have.
        self._servers = cluster.bootstrap_servers
        self._opened = Counter()
        self._stopping = False
        self._tasks = []

    async def __aenter__(self):
        self.producer = await self.new_producer()
        for tenant in script.TENANTS:
            for name, settings in script.POLICIES.items():
                await self.sdk[tenant, False].set_policy(name, **settings)
        return self

    async def __aexit__(self, *_):
        for task in self._tasks:
            task.cancel()
        with suppress(TimeoutError):
            await asyncio.wait_for(self.producer.stop(), 5)
        for sdk in self.sdk.values():
            await sdk.close()

    async def new_producer(self, **options):
        options |= {"enable_idempotence": True, "linger_ms": 5, "max_batch_size": 256 * 1024}
        producer = AIOKafkaProducer(bootstrap_servers=self._servers, request_timeout_ms=10_000, **options)
        try:
            await producer.start()
        except BaseException:
            await producer.stop()
            raise
        return producer

    def start(self, messages_per_second):
        self._rate, self._started, self._paced = messages_per_second, time.monotonic(), 0
        habits = [self._chat] * CHATTERS + [self._stream] * STREAMERS + [self._import] * IMPORTERS
        self._tasks = [asyncio.create_task(self._client(number, habit)) for number, habit in enumerate(habits)]

    async def stop(self):
        self._stopping = True
        await asyncio.gather(*self._tasks)

    def open(self, tenant, kind, policy, *, partition=None):
        while True:
            self._opened[tenant, kind] += 1
            name = f"{tenant}/{kind}{self._opened[tenant, kind]}"
            if partition in (None, home_partition(name)):
                noted = self.history.conversations[name] = Conversation(policy)
                return Thread(name, noted, home_partition(name))

    async def probe(self, channel="turn"):
        """Returns once a new conversation on every partition has been answered."""

        async def through(partition):
            thread = self.open(script.TENANTS[partition % 2], "probe", "summary", partition=partition)
            await self.insist(thread, thread.next_write(2, channel))

        await asyncio.gather(*map(through, range(PARTITIONS)))

    async def insist(self, thread, write):
        while not await self.attempt(thread, write):
            await asyncio.sleep(0.2)

    async def attempt(self, thread, write):
        """False means unknown: the write may have landed, or may land later."""
        if write.channel == "kafka":
            done = await self.produce(thread.name, thread.record(write), thread.partition)
        else:
            done = await self._call(thread, write)
        if done:
            self.note_acknowledged(write)
        return done

    def note_acknowledged(self, write):
        write.outcome = "acknowledged"
        self.acknowledged += write.last - write.first + 1

    async def produce(self, key, value, partition):
        producer = self.producer
        try:
            await producer.send_and_wait(EVENTS, value, key.encode(), partition)
        except KafkaError:
            # An idempotent producer cannot go on after a failed batch.
            with suppress(KafkaError):
                fresh = await self.new_producer()
                if producer is self.producer:
                    self.producer, fresh = fresh, producer
                await fresh.stop()
            return False
        return True

    async def _call(self, thread, write):
        tenant, conversation = thread.name.split("/")
        sdk, messages = self.sdk[tenant, thread.impatient], thread.messages(write)
        options = {"user": script.user_of(thread.name), "policy": thread.noted.policy}
        try:
            if write.channel == "turn":
                context = await sdk.turn(conversation, messages, **options)
                write.version, write.context = context.version, msgspec.json.encode(context)
            elif write.channel == "append":
                reply = await sdk.append(conversation, messages, publish=write.owes_context, **options)
                write.version = reply.version
            else:
                await sdk.enqueue(conversation, messages, **options)
        except CtxstreamError as error:
            if not (thread.impatient and error.status == 503):
                self.history.failures.append(CallFailure(time.monotonic(), error.status, str(error)))
            return False
        return True

    async def _client(self, number, habit):
        rng = random.Random(f"{self.history.seed}/{number}")
        while not self._stopping:
            async for thread, write in habit(script.TENANTS[number % 2], rng):
                if not await self.attempt(thread, write):
                    # Some clients give up, and one that sends no ids cannot try again.
                    if not thread.with_ids or rng.random() < 0.5:
                        break
                    thread.impatient = False
                    await self.insist(thread, write)
                if thread.with_ids:
                    self.recent[number] = thread, write
                if self._stopping:
                    break

    async def _chat(self, tenant, rng):
        (policy,) = rng.choices(("summary", "auto", "rolling", "layered"), (4, 3, 2, 1))
        thread = self.open(tenant, "chat", policy)
        thread.impatient = rng.random() < 0.3
        for _ in range(rng.randrange(20, 120)):
            await asyncio.sleep(rng.uniform(0, 2 * THINKING_SECONDS))
            (channel,) = rng.choices(("turn", "append", "enqueue", "kafka"), (4, 2, 1, 3))
            to_next_input = 1 if thread.said % 2 else 2
            count = to_next_input + rng.choice((0, 0, 0, 8)) if channel == "turn" else rng.choice((1, 1, 2))
            yield thread, thread.next_write(count, channel)

    async def _stream(self, tenant, rng, channel="kafka"):
        thread = self.open(tenant, "bulk", rng.choice(("long", "rolling")))
        if channel == "kafka":
            thread.with_ids = rng.random() < 0.8
            if rng.random() < 0.15:
                thread.partition = (thread.partition + rng.randrange(1, PARTITIONS)) % PARTITIONS
        for _ in range(rng.randrange(5, 40)):
            count = rng.choice((1, rng.randrange(2, 30), rng.randrange(30, 120)))
            self._paced += count
            await asyncio.sleep(max(0, self._started + self._paced / self._rate - time.monotonic()))
            yield thread, thread.next_write(count, channel, publish=rng.random() < 0.3)

    def _import(self, tenant, rng):
        return self._stream(tenant, rng, "append")
