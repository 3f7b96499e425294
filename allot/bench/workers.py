"""1, 2 and 4 worker processes place 10,000 fractional pods of 20 shapes on 5,000 nodes, in Redis alone."""

import asyncio
import os
import time
from functools import partial
from typing import NamedTuple

from allot.bench.figure import Figure, scaled
from allot.bench.stores import POLICY, client, feed, in_processes, ready_ledger, running_redis
from allot.bench.work import as_facts, gpu_nodes, gpu_pods
from scheduler.mirror import Mirror
from scheduler.worker import Worker


class _Tally(NamedTuple):
    started: float
    ended: float
    planned: int
    accepted: int


async def run(scale: float) -> list[Figure]:
    rates, conflicts = {}, {}
    for workers in (1, 2, 4):
        async with running_redis() as port, client(port) as redis:
            manifests = gpu_nodes(scaled(5000, scale)) + gpu_pods(scaled(10_000, scale))
            await feed(await ready_ledger(redis), as_facts(manifests, POLICY))
            tallies = await in_processes(workers, partial(_work, port, workers))
        accepted = sum(tally.accepted for tally in tallies)
        rates[workers] = accepted / (max(t.ended for t in tallies) - min(t.started for t in tallies))
        conflicts[workers] = 100 - 100 * accepted / sum(tally.planned for tally in tallies)
    versus_one = partial(Figure, peer="1 worker", peer_value=rates[1])
    return [
        versus_one(measure="pods a second, 2 workers", value=rates[2], at_least=1),
        versus_one(measure="pods a second, 4 workers", value=rates[4]),
        *(
            Figure(measure=f"% of plans lost to conflicts, {n} workers", value=conflicts[n], at_most=5)
            for n in (2, 4)
        ),
    ]


async def _work(port: int, workers: int) -> _Tally:
    async with client(port) as redis:
        ledger = await ready_ledger(redis)
        worker = Worker(str(os.getpid()), await Mirror.load(ledger, POLICY))
        await redis.incr("loaded")
        while int(await redis.get("loaded") or 0) < workers:  # noqa: ASYNC110
            await asyncio.sleep(0.005)
        started, planned, accepted = time.time(), 0, 0
        while (await ledger.status()).queued:
            if outcome := await worker.step(time.time()):
                planned, accepted = planned + len(outcome.decision.plans), accepted + outcome.accepted
            else:
                await asyncio.sleep(0.005)
        return _Tally(started, time.time(), planned, accepted)
