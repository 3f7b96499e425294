"""One GPU is taken back among 4,000 running jobs on 500 nodes, from the pod's creation to the eviction."""

import asyncio
import time
from statistics import mean

from allot.bench.arena import ALLOT, Arena, for_each, fresh_arena
from allot.bench.figure import Figure, scaled
from allot.bench.work import gpu_nodes, gpu_pod, in_queue, own_queue, whole_cards
from allot.sandbox.crds import own_crd
from allot.sandbox.podgroups import install_crds
from schemas.queues.dialects import AllotQueue
from schemas.seat import QueueCharge

_CLAIMS = 8
_BORROWED = QueueCharge(queue="allot/borrower")


async def run(scale: float) -> list[Figure]:
    nodes = scaled(500, scale)
    async with fresh_arena(gpu_nodes(nodes)) as arena:
        await install_crds(arena.kube, [own_crd("queue")])
        for queue in (own_queue("owner", quota=_CLAIMS), own_queue("borrower")):
            await arena.kube.post(f"/apis/{AllotQueue.api}/{AllotQueue.plural}", queue)
        await for_each(whole_cards(nodes, "borrower"), lambda pod: arena.create_placed(pod, _BORROWED))
        await arena.start(ALLOT)
        ready = gpu_pod("ready", 0, 0)
        ready["spec"]["containers"][0]["resources"] = {}
        await arena.create([ready])
        await arena.until_bound(8 * nodes + 1)
        first, *later = [await _seconds_to_evict(arena, f"claim{i}") for i in range(_CLAIMS)]
    return [
        Figure(
            measure="s from a pod's creation to the eviction, mean", value=mean([first, *later]), at_most=1
        ),
        Figure(measure="s for the first, which builds the arrays", value=first),
    ]


async def _seconds_to_evict(arena: Arena, name: str) -> float:
    await asyncio.sleep(0.2)  # Until all is idle again.
    victims, started = len(arena.evicted_at), time.perf_counter()
    await arena.create([in_queue(gpu_pod(name, 16384, 100), "owner")])
    await arena.until_evicted(victims + 1)
    return max(arena.evicted_at.values()) - started
