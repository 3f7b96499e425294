"""100,000 pods come and go on 200 nodes, and no process or store may grow with their number."""

import asyncio
import sys
from typing import NamedTuple

import nats
from redis.asyncio import Redis

from allot.bench.arena import ALLOT, Arena, for_each, fresh_arena, resident_mib
from allot.bench.figure import Figure, scaled
from allot.bench.work import gpu_nodes, gpu_pod
from allot.sandbox.manifests import pod_manifest
from runtime.kube import node_path, pod_path
from schemas import keys
from schemas.fact import Json

_WAVE_SIZES = range(50, 501, 50)
_MIB = 2**20
_WITHOUT_GRACE = {"gracePeriodSeconds": 0}


class Size(NamedTuple):
    waves: int
    pods_a_wave: int
    nodes: int


async def run(scale: float) -> list[Figure]:
    size, samples = size_at(scale), []
    async with fresh_arena(gpu_nodes(size.nodes)) as arena:
        locked: asyncio.Queue[Json] = asyncio.Queue()
        arena.on_bound = lambda pod: locked.put_nowait(pod) if _has_cards(pod) else None
        plugins = asyncio.create_task(for_each(range(8), lambda _: _release_locks(arena, locked)))
        await arena.start(ALLOT)
        try:
            for wave in range(size.waves):
                pods = await arena.create(wave_of_pods(wave, size.pods_a_wave))
                await arena.until_bound(size.pods_a_wave - _unfit(size.pods_a_wave))
                await locked.join()
                await for_each(pods, lambda pod: arena.kube.request("DELETE", _path(pod), _WITHOUT_GRACE))
                arena.bound_at.clear()
                samples.append(await _sample(arena))
                if wave % 5 == 4:
                    sizes = ", ".join(f"{mib:.0f} {name}" for name, mib in samples[-1].items())
                    print(f"{(wave + 1) * size.pods_a_wave:,} pods: {sizes}", file=sys.stderr, flush=True)
        finally:
            plugins.cancel()
        return flatness(samples) + await _streams(arena)


def size_at(scale: float) -> Size:
    """Each quarter of the run needs a wave, so a short run has smaller waves, on fewer nodes."""
    pods = scaled(100_000, scale)
    wave = max((size for size in _WAVE_SIZES if 4 * size <= pods), default=_WAVE_SIZES[0])
    return Size(waves=max(4, pods // wave), pods_a_wave=wave, nodes=200 * wave // _WAVE_SIZES[-1])


def flatness(samples: list[dict[str, float]]) -> list[Figure]:
    # In the first quarter, the journal and the caches fill up to their limits.
    quarter = len(samples) // 4
    early, late = samples[quarter : 2 * quarter], samples[-quarter:]
    return [
        Figure(
            measure=f"{name}, peak of the last quarter",
            value=max(sample[name] for sample in late),
            peer="second quarter",
            peer_value=max(sample[name] for sample in early),
            at_most=1.1,
        )
        for name in samples[0]
    ]


def wave_of_pods(wave: int, pods: int) -> list[Json]:
    return [_pod(wave * pods + i, pods) for i in range(pods)]


def _unfit(pods_a_wave: int) -> int:
    return max(1, pods_a_wave // 100)


def _pod(number: int, pods_a_wave: int) -> Json:
    """A tenth use cards and a few fit nowhere. Every fifty have labels, and so a shape, never seen before."""
    if number % pods_a_wave < _unfit(pods_a_wave):
        pod = gpu_pod(f"p{number}", 99_999, 10)
    elif number % 10 == 0:
        pod = gpu_pod(f"p{number}", 16384 - number // pods_a_wave % 4096, 50)
    else:
        pod = pod_manifest(f"p{number}", {"cpu": "1"})
    pod["metadata"]["labels"] = {"job": str(number // 50)}
    return pod


def _path(pod: Json) -> str:
    return pod_path("default", pod["metadata"]["name"])


def _has_cards(pod: Json) -> bool:
    return keys.ASSIGNED_NODE in pod["metadata"].get("annotations", {})


async def _release_locks(arena: Arena, locked: asyncio.Queue[Json]) -> None:
    while True:
        pod = await locked.get()
        await arena.kube.patch(_path(pod), {"metadata": {"annotations": {keys.BIND_PHASE: "success"}}})
        await arena.kube.patch(
            node_path(pod["spec"]["nodeName"]), {"metadata": {"annotations": {keys.NODE_LOCK: None}}}
        )
        locked.task_done()


async def _sample(arena: Arena) -> dict[str, float]:
    sample = {f"MiB of {child.name}": resident_mib(child.pid) for child in arena.children}
    async with Redis.from_url(arena.servers.redis_url, protocol=2) as redis:
        return sample | {"MiB of Redis": await redis_mib(redis)}


async def redis_mib(redis: Redis) -> float:
    return int((await redis.info("memory"))["used_memory"]) / _MIB


async def _streams(arena: Arena) -> list[Figure]:
    async with await nats.connect(arena.servers.nats_url) as client:
        return [
            Figure(
                measure=f"MiB of {stream.config.name} at the end",
                value=stream.state.bytes / _MIB,
                peer="its limit",
                peer_value=(stream.config.max_bytes or 0) / _MIB,
                at_most=1,
            )
            for stream in await client.jetstream().streams_info()
        ]
