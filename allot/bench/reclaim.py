"""One GPU is taken back among 4,000 running jobs on 500 nodes, from the pod's creation to the eviction."""

import asyncio
import time
from statistics import mean

from allot.bench.arena import ALLOT, Arena, for_each, fresh_arena
from allot.bench.figure import Figure, scaled
from allot.bench.work import gpu_nodes, gpu_pod, in_queue, own_queue, whole_cards
from allot.sandbox.crds import own_crd
from allot.sandbox.podgroups import install_crds
from runtime.kube import pod_path
from schemas.fact import Json
from schemas.queues.dialects import AllotQueue
from schemas.seat import Mark, QueueCharge, assigned_condition, read_assigned

_CLAIMS = 8


async def run(scale: float) -> list[Figure]:
    nodes = scaled(500, scale)
    async with fresh_arena(gpu_nodes(nodes)) as arena:
        await install_crds(arena.kube, [own_crd("queue")])
        for queue in (own_queue("owner", quota=_CLAIMS), own_queue("borrower")):
            await arena.kube.post(f"/apis/{AllotQueue.api}/{AllotQueue.plural}", queue)
        await for_each(whole_cards(nodes, "borrower"), lambda pod: _run_as_placed(arena, pod))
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


async def _run_as_placed(arena: Arena, pod: Json) -> None:
    """The API server gives a new pod its UID, and drops its status."""
    mark = read_assigned(pod["metadata"].pop("uid"), pod.pop("status"))
    assert mark
    (created,) = await arena.create([pod])
    charge = QueueCharge(queue="allot/borrower")
    record = Mark(
        order="1", uid=created["metadata"]["uid"], node=mark.node, grants=mark.grants, charge=charge
    )
    status = {"phase": "Running", "conditions": [assigned_condition(record)]}
    await arena.kube.patch(f"{pod_path('default', pod['metadata']['name'])}/status", {"status": status})


async def _seconds_to_evict(arena: Arena, name: str) -> float:
    await asyncio.sleep(0.2)  # Until all is idle again.
    victims, started = len(arena.evicted_at), time.perf_counter()
    await arena.create([in_queue(gpu_pod(name, 16384, 100), "owner")])
    await arena.until_evicted(victims + 1)
    return max(arena.evicted_at.values()) - started
