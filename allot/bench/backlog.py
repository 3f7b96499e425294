"""Pods come in waves to 1,000 nodes, with and without 10,000 that cannot fit, in Redis alone."""

import time
from functools import partial
from itertools import chain

from allot.bench.figure import Figure, scaled
from allot.bench.stores import POLICY, client, feed, ready_ledger, running_redis
from allot.bench.work import SHAPES, as_facts, gpu_nodes, gpu_pod, gpu_pods, running_pods
from scheduler.mirror import Mirror
from scheduler.worker import Worker
from schemas.events import Gone
from schemas.fact import Json

_WAVES = 60


class _Cluster:
    def __init__(self, worker: Worker) -> None:
        self.worker, self.seconds = worker, 0.0

    async def drain(self) -> None:
        while await self.worker.step(time.time()):
            pass

    async def place(self, pods: int) -> None:
        while pods:
            outcome = await self.worker.step(time.time())
            assert outcome, "every pod of a wave fits"
            pods -= outcome.accepted


def _too_wide(number: int) -> Json:
    """Ask for all eight cards of a node. Each has one that is in use, so every release wakes these pods."""
    pod = gpu_pod(f"wide{number}", 16384 - number % SHAPES, 0)
    pod["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] = "8"
    return pod


async def run(scale: float) -> list[Figure]:
    figure = partial(Figure, peer="none waiting", at_least=0.9)
    usual, burdened = await _rates(scale, departures=False)
    arrivals = figure(measure="pods a second", value=burdened, peer_value=usual)
    usual, burdened = await _rates(scale, departures=True)
    return [
        arrivals,
        figure(measure="the same, if each wave wakes all that wait", value=burdened, peer_value=usual),
    ]


async def _rates(scale: float, *, departures: bool) -> list[float]:
    nodes, wave = scaled(1000, scale), scaled(200, scale)
    async with running_redis() as first, running_redis() as second, client(first) as a, client(second) as b:
        clusters = {}
        for redis, waiting in ((a, 0), (b, scaled(10_000, scale))):
            ledger = await ready_ledger(redis)
            given = chain(gpu_nodes(nodes), running_pods(nodes, 1), map(_too_wide, range(waiting)))
            await feed(ledger, as_facts(given, POLICY))
            clusters[ledger] = cluster = _Cluster(Worker("bench", await Mirror.load(ledger, POLICY)))
            await cluster.drain()
        leaving: list[Gone] = []
        for number in range(_WAVES):  # The two take turns, so that the machine's moods fall on both.
            coming = list(as_facts(gpu_pods(wave, f"w{number}-"), POLICY))
            for ledger, cluster in clusters.items():
                started = time.perf_counter()
                await feed(ledger, [*leaving, *coming])
                await cluster.place(wave)
                cluster.seconds += time.perf_counter() - started
            leaving = [Gone(key=pod.key, version=str(int(pod.version) + 1)) for pod in coming if departures]
    return [wave * _WAVES / cluster.seconds for cluster in clusters.values()]
