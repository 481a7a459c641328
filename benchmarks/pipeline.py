"""The Kafka path: draining a backlog into Postgres, and the time from append to context."""

import argparse
import secrets
import time
from contextlib import asynccontextmanager

import msgspec
import uvloop
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition

from benchmarks.measure import busy_seconds, figures, print_table
from benchmarks.stacks import connect, split_stack, wait_for, wait_for_summaries
from benchmarks.workload import in_two_steps, messages, recount
from ctxstream.partitioner import locator
from ctxstream.settings import Settings

CONVERSATIONS = 1000
PARTITIONS = Settings().partitions
STORED = "SELECT coalesce(sum(message_count), 0) FROM conversations"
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


def fill(running, histories):
    async def produce(step):
        async with sender(running) as send:
            for name, steps in split.items():
                for start in range(0, len(steps[step]), 500):
                    await send(name, type="messages-appended", messages=steps[step][start:][:500], publish=False)

    split = {name: in_two_steps(name, history) for name, history in histories.items()}
    stored = wait_for(running, STORED, 0)[0][1]
    for step in (0, 1):
        uvloop.run(produce(step))
        wait_for(running, STORED, stored := stored + sum(len(steps[step]) for steps in split.values()))
        wait_for_summaries(running)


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
    before = wait_for(running, STORED, 0)[0][1]
    worker.stop()
    uvloop.run(produce())
    worker.start()
    seen = [sample for sample in wait_for(running, STORED, before + each * CONVERSATIONS) if sample[1] > before]
    wait_for_summaries(running)
    return (seen[-1][1] - seen[0][1]) / (seen[-1][0] - seen[0][0])


def turns_through_kafka(running, conversations=CONVERSATIONS, turns=60, filled=170):
    """Each conversation sends a user's message, and the next once its context is on `ctx.contexts`."""
    prefix = secrets.token_hex(4)
    scripts = {f"default/{prefix}-{seed}".encode(): messages(seed, turns, ["user"]) for seed in range(conversations)}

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
        return figures(latencies, elapsed, cpu)

    fill(running, {f"{prefix}-{seed}": messages(-seed, filled) for seed in range(conversations)})
    result = uvloop.run(talk())
    wait_for_summaries(running)
    return result


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    with split_stack() as running:
        drain_backlog(running, each=20)  # Warms up Kafka's JVM.
        baseline, drained = row_per_transaction(running), drain_backlog(running)
        alone = turns_through_kafka(running, conversations=1, turns=2000)
    rows = [
        ["psycopg2, one row per transaction", f"{baseline:,.0f} rows/s"],
        ["One worker drains a backlog of 200,000 messages", f"{drained:,.0f} messages/s ({drained / baseline:.1f}x)"],
        ["Append to context, one conversation", f"median {alone['median']:.1f} ms, p99 {alone['p99']:.1f} ms"],
    ]
    print_table(["Measure", "Result"], rows)


if __name__ == "__main__":
    main()
