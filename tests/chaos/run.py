"""One run: healthy traffic, then faults alone, then faults mixed, then rest and a look at what is there."""

import asyncio
import random
import sys
import time
from dataclasses import dataclass

from ctxstream.local import Stack
from ctxstream.local.worker import ctxstream_command
from tests.chaos import observe
from tests.chaos.clients import Clients
from tests.chaos.cluster import PARTITIONS, Cluster
from tests.chaos.faults import FAULTS, LANES, Scene
from tests.chaos.history import Fault, History, Run
from tests.chaos.model import Model

HEALTHY_SECONDS = 2
CONVERGENCE_SECONDS = 180
FAULT_SECONDS = 600  # On an overloaded machine, starting one worker can take more than a minute.
# The mean rest between two faults of a lane. Without it, nothing would ever be up.
REST_SECONDS = {"workers": 2, "summarizer": 20, "postgres": 25, "kafka": 35, "llm": 12, "records": 10}


@dataclass(frozen=True)
class Plan:
    brokers: int
    session_timeout: float
    rate: int  # Messages a second from the bulk clients.
    alone: tuple[str, ...]
    mixed: tuple[str, ...]  # Each at least once, and then until both of these are reached:
    messages: int = 0
    faults: int = 0
    plant: str | None = None


FULL = Plan(3, 6, 2500, ("kill-worker",) * 2 + tuple(FAULTS), tuple(FAULTS), messages=1_000_000, faults=100)
# Starting a process is what takes time, so the short run has one fault of each sort.
_SHORT_FAULTS = ("kill-after-commit", "freeze-before-commit", "kill-summarizer-after-commit", "kill-postgres")
SHORT = Plan(1, 3, 300, ("rolling-restart",), (*_SHORT_FAULTS, *LANES["llm"], *LANES["records"]))


class Runner:
    def __init__(self, plan, cluster, clients, model, report):
        self._plan, self._cluster, self._clients, self._model, self._report = plan, cluster, clients, model, report
        self._history = cluster.history

    async def disturb(self):
        self._clients.start(self._plan.rate)
        await asyncio.sleep(HEALTHY_SECONDS)
        rng = random.Random(self._history.seed)
        for name in self._plan.alone:
            await self._inject(name, rng, alone=True)
        async with asyncio.TaskGroup() as lanes:
            for lane in LANES:
                lanes.create_task(self._lane(lane))

    async def converge(self):
        """Returns what is still wrong at the deadline."""
        left = "the clients' last writes got no answer"
        try:
            async with asyncio.timeout(CONVERGENCE_SECONDS):
                await self._clients.stop()
                left = "a probe did not get through"
                await self._clients.probe("turn")
                await self._clients.probe("kafka")
                while left := await observe.unfinished(self._cluster):
                    await asyncio.sleep(0.5)
        except TimeoutError:
            pass
        return left

    def _enough(self):
        return self._clients.acknowledged >= self._plan.messages and len(self._history.faults) >= self._plan.faults

    async def _lane(self, lane):
        rng = random.Random(f"{self._history.seed}/{lane}")
        names = [name for name in LANES[lane] if name in self._plan.mixed]
        due = set(names)
        while names:
            for name in rng.sample(names, len(names)):
                rested = time.monotonic() + rng.uniform(0.5, 1.5) * REST_SECONDS[lane]
                while time.monotonic() < rested and not self._enough():
                    await asyncio.sleep(0.25)
                if self._enough() and not due:
                    return
                due.discard(name)
                await self._inject(name, rng, alone=False)

    async def _inject(self, name, rng, *, alone):
        self._history.faults.append(fault := Fault(name, alone, time.monotonic()))
        self._report(f"{name}{' alone' * alone}; {self._clients.acknowledged:,} messages acknowledged")
        scene = Scene(self._cluster, self._clients, self._model, self._plan.session_timeout, rng, fault)
        try:
            async with asyncio.timeout(FAULT_SECONDS):
                await FAULTS[name](scene)
                if alone:
                    await self._clients.probe()
        except TimeoutError:
            raise TimeoutError(f"the fault {name} did not end") from None
        finally:
            fault.ended = time.monotonic()


async def record(plan, seed, folder, report=print):
    history = History(seed)
    with Model(history) as model:
        settings = {"SESSION_TIMEOUT": plan.session_timeout, "PARTITIONS": PARTITIONS, "TOPIC_PREFIX": "ctx"}
        settings |= {"IDLE_SECONDS": 3}
        environment = model.environment | {f"CTXSTREAM_{name}": str(value) for name, value in settings.items()}
        if sys.dont_write_bytecode:  # Compiling the libraries again would be most of each restart.
            environment |= {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder / "bytecode")}
        with Stack(folder, workers=0, extra_environment=environment, brokers=plan.brokers) as stack:
            async with Cluster(stack, history, plan.plant) as cluster:
                observe.query(cluster, observe.TRIPWIRE)
                await cluster.ready()
                async with Clients(cluster, history) as clients:
                    runner = Runner(plan, cluster, clients, model, report)
                    try:
                        await runner.disturb()
                        report("The faults have stopped")
                        history.stuck = await runner.converge()
                    except* TimeoutError as errors:
                        history.stuck = str(errors.exceptions[0])
                if history.stuck:
                    cluster.kill_workers()  # So that what is read holds still.
                report("Reading Postgres and Kafka, and running ctxstream verify")
                verify = ctxstream_command(stack.worker_environment, "verify")
                verdict, findings = await asyncio.gather(observe.audit(verify), observe.observe(cluster, history))
                findings.audit = verdict
    return Run(history, findings)
