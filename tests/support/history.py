"""Waiting for the relay, and an incident that has all that makes a replay hard."""

import signal
import time
from itertools import count

from allot.commands.record import save_history
from allot.recording.download import reached_bus
from scheduler.history.stream import Appender, history_stream
from scheduler.ledger.redis import RedisLedger
from tests.support.builders import a_node, a_pod
from tests.support.cluster import eventually
from tests.support.gangs import a_gang
from tests.support.preemption import a_budget
from tests.support.quotas import a_quota

URGENT = {"priorityClassName": "urgent"}


async def relayed(settings, ledger):
    """Wait until the history has all that the ledger has."""
    async with reached_bus(settings) as bus:

        async def probe():
            cursor, status = (
                (await Appender.open(bus, history_stream(settings))).cursor,
                await ledger.status(),
            )
            return (cursor.life, cursor.position) == (status.life, status.position)

        await eventually(probe, "the relay")


async def all_relayed(cluster):
    await (ledger := RedisLedger(cluster.redis)).visit()
    await relayed(cluster.settings, ledger)


async def metric(worker, name):
    lines = (await worker.get("/metrics"))[1].splitlines()
    return sum(float(line.rpartition(" ")[2]) for line in lines if line.startswith(name))


def a_priority_class(name, value):
    metadata = {"name": name}
    return {
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": metadata,
        "value": value,
    }


async def race_until_conflicts(cluster):
    """Pods of different shapes go to different workers, and all want the same card."""

    async def counted(name):
        return [await metric(worker, name) for worker in cluster.role("scheduler")]

    names = ('allot_commits_total{result="conflict"}', "allot_round_seconds_count")
    conflicts, rounds = [await counted(name) for name in names]
    for wave in count():
        pods = [a_pod(f"racer-{wave}-{i}", 9000 + i) for i in range(6)]
        async with cluster.frozen(*cluster.role("watcher")):
            await cluster.create(*pods)
        await cluster.settled()
        for pod in pods:
            await cluster.delete(pod["metadata"]["name"])
        all_decided = all(now > before for now, before in zip(await counted(names[1]), rounds, strict=True))
        if all_decided and await counted(names[0]) != conflicts:
            return
        assert wave < 30, "the workers never raced"


async def record_incident(cluster, path):
    """Four cards: conflicts, a gang, a killed leader, a preemption, a lost Redis, and a gang that waited."""
    await all_relayed(cluster)
    since = time.time()
    nodes = [a_node(name, cards=2) for name in ("a", "b")]
    await cluster.given(*nodes, a_priority_class("urgent", 1000), a_quota(200_000), a_budget("b", 0, app="x"))
    await race_until_conflicts(cluster)
    await cluster.create(*a_gang("train", 3, spec=URGENT), a_pod("notebook", 9000))
    await cluster.settled()

    for worker in cluster.role("scheduler"):
        if await metric(worker, "allot_dispatching"):
            await worker.stop(signal.SIGKILL)
            break
    await cluster.create(a_pod("urgent", 12000, spec=URGENT))
    await cluster.running("urgent")
    await cluster.create(*a_gang("tune", 2))
    await cluster.settled()

    await all_relayed(cluster)
    await cluster.redis.flushall()
    for number in range(3):
        await cluster.delete(f"train-{number}")
    await cluster.running("tune-0")
    await cluster.settled()
    await all_relayed(cluster)
    await save_history(cluster.settings, path, since)
