"""3,000 fractional pods through the locks of 1,000 nodes, beside a loop that only makes the API calls."""

import asyncio
from collections import defaultdict
from contextlib import suppress

from allot.bench.arena import ALLOT, Arena, for_each, fresh_arena
from allot.bench.figure import Figure, scaled
from allot.bench.work import gpu_nodes, gpu_pods
from binders.bind import bind
from binders.context import Context, EpochChecker
from binders.event_recorder import EventWriter
from runtime.epochs import Epochs
from runtime.kube import ApiError, node_path, pod_path
from runtime.settings import Settings
from schemas import keys
from schemas.fact import Json
from schemas.lock import Ticket
from schemas.orders import Bind
from schemas.seat import Grant, Mark


class _Plugins:
    """Does the least that a device plugin must: it marks a bound pod as served, and frees the lock."""

    def __init__(self, arena: Arena) -> None:
        self.free: defaultdict[str, asyncio.Semaphore] = defaultdict(asyncio.Semaphore)
        self._kube = arena.kube
        self._tasks: list[asyncio.Task[None]] = []
        arena.on_bound = lambda pod: self._tasks.append(asyncio.create_task(self._release(pod)))

    async def _release(self, pod: Json) -> None:
        node = pod["spec"]["nodeName"]
        with suppress(ApiError):
            served = {"metadata": {"annotations": {keys.BIND_PHASE: "success"}}}
            await self._kube.patch(pod_path("default", pod["metadata"]["name"]), served)
            await self._kube.patch(node_path(node), {"metadata": {"annotations": {keys.NODE_LOCK: None}}})
        self.free[node].release()

    async def finish(self) -> None:
        await asyncio.gather(*self._tasks)


async def run(scale: float) -> list[Figure]:
    nodes, pods = gpu_nodes(scaled(1000, scale)), gpu_pods(scaled(3000, scale))
    async with fresh_arena(nodes + pods) as arena:
        plugins = _Plugins(arena)
        await arena.start(ALLOT)
        await arena.until_bound(len(pods))
        await plugins.finish()
        ours = arena.pods_a_second()
    async with fresh_arena(nodes) as arena:
        await _bare_loop(arena, await arena.create(pods), len(nodes))
        theirs = arena.pods_a_second()
    return [Figure(measure="pods a second", value=ours, peer="bare loop", peer_value=theirs, at_least=0.85)]


async def _bare_loop(arena: Arena, pods: list[Json], nodes: int) -> None:
    """Lock, mark, confirm and bind, on nodes taken in turn. It watches nothing and writes no Events."""
    plugins, epochs = _Plugins(arena), Epochs(arena.kube, "default")
    epoch = await epochs.advance("bare")
    context = Context(Settings(), arena.kube, EpochChecker(epochs), EventWriter(arena.kube, "bare", bool))

    async def place(number: int) -> None:
        meta, node = pods[number]["metadata"], f"n{number % nodes}"
        name, uid, version = meta["name"], meta["uid"], meta["resourceVersion"]
        grant = Grant(container=0, vendor="NVIDIA", card=f"GPU-{node}-0", memory_mib=2048, cores=10)
        order = Bind(
            ticket=Ticket(order=uid, namespace="default", name=name, uid=uid, version=version),
            epoch=epoch,
            node=node,
            why=node,
            locks=(keys.NODE_LOCK,),
            mark=Mark(order=uid, uid=uid, node=node, grants=(grant,)),
            annotations={"hami.io/vgpu-devices-allocated": f"{grant.card},NVIDIA,2048,10:;"},
        )
        await plugins.free[node].acquire()
        await bind(context, order)

    await for_each(range(len(pods)), place)
    await arena.until_bound(len(pods))
    await plugins.finish()
