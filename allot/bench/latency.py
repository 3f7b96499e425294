"""One pod at a time on an idle cluster of 100 nodes, from the request that creates it to its Binding."""

import asyncio
import time
from statistics import median

from allot.bench.arena import ALLOT, KUBE_SCHEDULER, fresh_arena
from allot.bench.figure import Figure, scaled
from allot.bench.work import plain_nodes, plain_pods

_WARM_UP = 5


async def run(scale: float) -> list[Figure]:
    ours, theirs = await _median_ms(ALLOT, scale), await _median_ms(KUBE_SCHEDULER, scale)
    return [Figure(measure="median ms", value=ours, peer=KUBE_SCHEDULER, peer_value=theirs, at_most=1.5)]


async def _median_ms(scheduler: str, scale: float) -> float:
    waits: list[float] = []
    async with fresh_arena(plain_nodes(100)) as arena:
        await arena.start(scheduler)
        for pod in plain_pods(_WARM_UP + min(scaled(100, scale), 500)):
            await asyncio.sleep(0.05)  # Until all is idle again.
            started = time.perf_counter()
            await arena.create([pod])
            await arena.until_bound(len(waits) + 1)
            waits.append(arena.bound_at[pod["metadata"]["name"]] - started)
    return 1000 * median(waits[_WARM_UP:])
