"""The Kafka path: draining a backlog into Postgres, the time from append to context, and turns per second."""

import argparse
import secrets
import statistics
import time
from contextlib import asynccontextmanager, closing

import msgspec
import psycopg2
import uvloop
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition

from benchmarks.measure import busy_seconds, percentile, print_table, split_stack
from benchmarks.workload import messages, recount
from ctxstream.partitioner import locator
from ctxstream.settings import Settings

CONVERSATIONS = 1000
PARTITIONS = Settings().partitions
locate = locator(PARTITIONS)


@asynccontextmanager
async def sender(running):
    async with AIOKafkaProducer(
        bootstrap_servers=running.environment["CTXSTREAM_KAFKA"], acks="all", max_batch_size=256 * 1024
    ) as producer:

        async def send(conversation, **fields):
            event = {"type": "message-appended", "tenant": "default", "conversation": conversation, **fields}
            key = f"default/{conversation}".encode()
            await producer.send("ctx.events", msgspec.json.encode(event), key, locate("default", conversation))

        yield send


def connect(running):
    connection = psycopg2.connect(running.environment["CTXSTREAM_DATABASE_URL"])
    connection.autocommit = True
    return closing(connection)


def wait_for(running, query, at_least):
    """Returns each (time, value) that it saw."""
    seen = []
    with connect(running) as connection, connection.cursor() as cursor:
        while not seen or seen[-1][1] < at_least:
            time.sleep(0.05)
            cursor.execute(query)
            seen.append((time.perf_counter(), int(cursor.fetchone()[0])))
    return seen


def wait_for_summaries(running):
    wait_for(running, "SELECT -count(*) FROM jobs", 0)


def row_per_transaction(running, seconds=4):
    texts, done, end = [msgspec.json.encode(each).decode() for each in messages(0, 1000)], 0, time.monotonic() + seconds
    with connect(running) as connection, connection.cursor() as cursor:
        cursor.execute("CREATE TABLE baseline (conversation int, seq int, body text, PRIMARY KEY (conversation, seq))")
        while time.monotonic() < end:
            cursor.execute("INSERT INTO baseline VALUES (%s, %s, %s)", (done % CONVERSATIONS, done, texts[done % 1000]))
            done += 1
        cursor.execute("DROP TABLE baseline")
    return done / seconds


def drain_backlog(running, each=200):
    """Messages per second from the worker's first commit to its last."""

    async def produce():
        scripts = {f"{prefix}-{seed}": messages(seed, each) for seed in range(CONVERSATIONS)}
        async with sender(running) as send:
            for number in range(each):
                for conversation, script in scripts.items():
                    await send(conversation, message=script[number] | {"id": f"m{number}"})

    prefix, worker = secrets.token_hex(4), running.workers[0]
    stored = "SELECT coalesce(sum(message_count), 0) FROM conversations"
    before = wait_for(running, stored, 0)[0][1]
    worker.stop()
    uvloop.run(produce())
    worker.start()
    seen = [sample for sample in wait_for(running, stored, before + each * CONVERSATIONS) if sample[1] > before]
    wait_for_summaries(running)
    return (seen[-1][1] - seen[0][1]) / (seen[-1][0] - seen[0][0])


def turns_through_kafka(running, conversations=CONVERSATIONS, turns=60, filled=170):
    """Each conversation sends a user's message, and the next once its context is on `ctx.contexts`."""
    prefix = secrets.token_hex(4)
    scripts = {f"default/{prefix}-{seed}".encode(): messages(seed, turns, ["user"]) for seed in range(conversations)}

    async def fill():
        async with sender(running) as send:
            for seed in range(conversations):
                await send(
                    f"{prefix}-{seed}", type="messages-appended", messages=messages(-seed, filled), publish=False
                )

    async def talk():
        sent, latencies, samples = {}, [], []
        consumer = AIOKafkaConsumer(bootstrap_servers=running.environment["CTXSTREAM_KAFKA"], check_crcs=False)
        async with consumer, sender(running) as send:

            async def next_turn(key):
                if scripts[key]:
                    sent[key] = (time.perf_counter(), message := scripts[key].pop())
                    await send(key.decode().partition("/")[2], message=message)

            consumer.assign([TopicPartition("ctx.contexts", number) for number in range(PARTITIONS)])
            await consumer.seek_to_end()
            start, cpu = time.perf_counter(), busy_seconds()
            for key in scripts:
                await next_turn(key)
            while sent:
                if not (fetched := await consumer.getmany(timeout_ms=60_000)):
                    raise SystemExit("No context came for a minute.")
                for record in (record for records in fetched.values() for record in records if record.key in sent):
                    began, message = sent.pop(record.key)
                    latencies.append(time.perf_counter() - began)
                    if len(latencies) % 200 == 1:
                        samples.append((message, record.value))
                    await next_turn(record.key)
            elapsed, cpu = time.perf_counter() - start, busy_seconds() - cpu
        for message, value in samples:
            prompt = msgspec.json.decode(value)["messages"]
            if not prompt[-1]["content"].endswith(message["content"]) or recount(prompt) > 8000:
                raise SystemExit("A context is over the budget or lacks its message.")
        return len(latencies) / elapsed, latencies, cpu / len(latencies)

    uvloop.run(fill())
    stored = f"SELECT coalesce(sum(message_count), 0) FROM conversations WHERE id LIKE '{prefix}-%'"
    wait_for(running, stored, conversations * filled)
    wait_for_summaries(running)
    return uvloop.run(talk())


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    with split_stack() as running:
        drain_backlog(running, each=20)  # Warms up Kafka's JVM.
        baseline, drained = row_per_transaction(running), drain_backlog(running)
        rate, _, cpu = turns_through_kafka(running)
        alone = turns_through_kafka(running, conversations=1, turns=2000)[1]
    median, p99 = statistics.median(alone) * 1000, percentile(alone, 0.99) * 1000
    rows = [
        ["psycopg2, one row per transaction", f"{baseline:,.0f} rows/s"],
        ["One worker drains a backlog of 200,000 messages", f"{drained:,.0f} messages/s ({drained / baseline:.1f}x)"],
        ["Append to context, one conversation", f"median {median:.1f} ms, p99 {p99:.1f} ms"],
        ["A context for every turn, 1,000 conversations", f"{rate:,.0f} turns/s, {cpu * 1000:.2f} ms of CPU each"],
    ]
    print_table(["Measure", "Result"], rows)


if __name__ == "__main__":
    main()
