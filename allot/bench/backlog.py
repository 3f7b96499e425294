"""Pods come and go on 1,000 nodes while 10,000 that all differ cannot fit, in Redis alone.

Each clock runs until the worker is idle, and so includes every retry that a change sets off.
"""

import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import chain
from typing import NamedTuple

from allot.bench.figure import Figure, scaled
from allot.bench.stores import POLICY, client, feed, ready_ledger, running_redis
from allot.bench.work import as_facts, gpu_nodes, gpu_pod, gpu_pods, running_pods
from scheduler.ledger.redis import RedisLedger
from scheduler.mirror import Mirror
from scheduler.worker import Worker
from schemas.events import Gone
from schemas.fact import Fact, Json

_WAVES, _RELEASES = 60, 1000


class _Cluster(NamedTuple):
    ledger: RedisLedger
    worker: Worker

    async def seconds_for(self, changes: Sequence[Fact | Gone]) -> float:
        started = time.perf_counter()
        await feed(self.ledger, changes)
        await self.worker.mirror.advance()  # As the task that follows the journal would have.
        while await self.worker.step(time.time()):
            pass
        await self.worker.mirror.advance()
        return time.perf_counter() - started


class _Clusters(NamedTuple):
    """By how many pods wait. They take turns, so that the machine's moods fall on all."""

    none: _Cluster
    few: _Cluster
    many: _Cluster


def _too_wide(number: int) -> Json:
    """Ask for all eight cards of a node. Each has one that is in use, so the pod waits for any release."""
    pod = gpu_pod(f"wide{number}", 16384 - number % 4000, number // 4000)
    pod["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] = "8"
    return pod


def _deletions(pods: Sequence[Fact]) -> list[Gone]:
    return [Gone(key=pod.key, version=str(int(pod.version) + 1)) for pod in pods]


async def run(scale: float) -> list[Figure]:
    async with _clusters(scale) as clusters:
        usual, burdened = await _rates(clusters.none, clusters.many, scaled(200, scale))
        figures = [
            Figure(
                measure="pods a second, as earlier ones leave and 10,000 wait",
                value=burdened,
                peer="none waiting",
                peer_value=usual,
                at_least=0.9,
            )
        ]
        few, many = await _release_seconds(clusters.few, clusters.many, scaled(_RELEASES, scale))
    return [
        *figures,
        Figure(
            measure="µs a release while 10,000 wait",
            value=many * 1e6,
            peer="100 waiting",
            peer_value=few * 1e6,
            at_most=2,
        ),
    ]


@asynccontextmanager
async def _clusters(scale: float) -> AsyncIterator[_Clusters]:
    nodes, clusters = scaled(1000, scale), []
    async with AsyncExitStack() as stack:
        for waiting in (0, scaled(100, scale), scaled(10_000, scale)):
            port = await stack.enter_async_context(running_redis())
            ledger = await ready_ledger(await stack.enter_async_context(client(port)))
            given = chain(gpu_nodes(nodes), running_pods(nodes, 1), map(_too_wide, range(waiting)))
            await feed(ledger, as_facts(given, POLICY))
            cluster = _Cluster(ledger, Worker("bench", await Mirror.load(ledger, POLICY)))
            await cluster.seconds_for([])
            assert len(cluster.worker.mirror.view.verdicts) == waiting, "each is a shape of its own"
            clusters.append(cluster)
        yield _Clusters(*clusters)


async def _rates(usual: _Cluster, burdened: _Cluster, wave: int) -> list[float]:
    seconds, leaving = [0.0, 0.0], list[Gone]()
    for number in range(_WAVES):
        coming = list(as_facts(gpu_pods(wave, f"w{number}-"), POLICY))
        for side, cluster in enumerate((usual, burdened)):
            seconds[side] += await cluster.seconds_for([*leaving, *coming])
            assert all(pod.key in cluster.worker.mirror.view.seats for pod in coming), (
                "every pod of a wave fits"
            )
        leaving = _deletions(coming)
    for cluster in (usual, burdened):
        await cluster.seconds_for(leaving)
    return [wave * _WAVES / each for each in seconds]


async def _release_seconds(few: _Cluster, many: _Cluster, releases: int) -> list[float]:
    seconds, pods = [0.0, 0.0], list(as_facts(gpu_pods(releases, "brief"), POLICY))
    for cluster in (few, many):
        await cluster.seconds_for(pods)
    for gone in _deletions(pods):
        for side, cluster in enumerate((few, many)):
            seconds[side] += await cluster.seconds_for([gone])
    return [each / releases for each in seconds]
