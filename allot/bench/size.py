"""A worker rebuilds the ledger and its view of 5,000 nodes and 150,000 pods, and of a fifth of that."""

import time
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from allot.bench.figure import Figure, scaled
from allot.bench.stores import POLICY, client, in_processes, ready_ledger, running_redis
from allot.bench.work import as_facts, gpu_nodes, gpu_pods, running_pods
from scheduler.dispatch.dispatcher import Dispatcher
from scheduler.mirror import Mirror
from scheduler.worker import Worker


class _Cost(NamedTuple):
    seconds: float
    worker_mib: float
    redis_mib: float


async def run(scale: float) -> list[Figure]:
    costs = []
    for nodes in (1000, 5000):
        async with running_redis() as port:
            costs += await in_processes(1, partial(_rebuild, port, scaled(nodes, scale)))
    fifth, whole = costs
    grown = partial(Figure, peer="a fifth of the cluster", at_most=5)
    return [
        Figure(measure="peak MiB of a worker", value=whole.worker_mib, at_most=500),
        grown(measure="MiB of Redis", value=whole.redis_mib, peer_value=fifth.redis_mib),
        grown(measure="seconds to read, apply and load", value=whole.seconds, peer_value=fifth.seconds),
    ]


async def _rebuild(port: int, nodes: int) -> _Cost:
    async with client(port) as redis:
        started = time.perf_counter()
        manifests = chain(gpu_nodes(nodes), running_pods(nodes, 30), gpu_pods(1))
        ledger = await ready_ledger(redis, as_facts(manifests, POLICY))
        mirror = await Mirror.load(ledger, POLICY)
        Dispatcher(mirror.view).orders(time.time())
        await Worker("bench", mirror).step(time.time())
        seconds = time.perf_counter() - started
        return _Cost(seconds, peak_mib(), (await redis.info("memory"))["used_memory"] / 2**20)


def peak_mib() -> float:
    """Unlike getrusage, this does not count the parent's peak."""
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024
