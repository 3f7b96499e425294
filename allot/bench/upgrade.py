"""The longest gap between Bindings during rolling updates, on 500 nodes that run 15,000 pods."""

import asyncio
from collections.abc import Coroutine, Iterable
from contextlib import suppress
from functools import partial
from itertools import count, pairwise
from typing import Any, NamedTuple

from redis.asyncio import Redis

from allot.bench.arena import Arena, for_each, fresh_arena
from allot.bench.figure import Figure, scaled
from allot.bench.work import gpu_nodes, running_pods
from allot.sandbox.manifests import node_manifest, pod_manifest
from allot.sandbox.role_processes import RoleProcess, start_all
from runtime.service import together
from scheduler.ledger import LedgerLostError
from scheduler.ledger.redis import RedisLedger
from schemas.text import to_json

_PODS_A_SECOND = 10
_PATIENCE_SECONDS = 300  # A worker is ready only after the rebuild.
_SCORES = "--node-policy=spread"
_RULES = "--no-backfill"
# Watchers then read other annotations, which has all the effects of another release.
_VENDOR = {"name": "Acme", "count_resource": "acme.example/npu", "register_key": "acme.example/cards"}
_READING = f"--vendors={to_json([_VENDOR])}"

_numbers = count(10)


class _Pause(NamedTuple):
    seconds: float  # The longest between two Bindings.
    rebuilds: int  # Those that were completed.


async def run(scale: float) -> list[Figure]:
    nodes, roomy = scaled(500, scale), node_manifest("roomy", [], {"pods": "100000"})
    async with (
        fresh_arena([*gpu_nodes(nodes), roomy]) as arena,
        Redis.from_url(arena.servers.redis_url, protocol=2) as redis,
    ):
        await for_each(running_pods(nodes, 30), arena.create_placed)
        await arena.until_bound(30 * nodes)
        watchers, workers = [_role(arena, "watcher")], [_role(arena, "scheduler") for _ in range(2)]
        await start_all([*watchers, *workers, _role(arena, "binder")], _PATIENCE_SECONDS)
        during = partial(_pause_during, arena, redis)

        def roll(roles: list[RoleProcess], *flags: str) -> Coroutine[Any, Any, None]:
            return rolling_update(roles, [_role(arena, each.role, *flags) for each in roles])

        rebuild = await during(_lose_ledger(redis))
        scores = await during(roll(workers, _SCORES))
        rules = await during(roll(workers, _RULES))
        release = await during(together(roll(workers, _READING), roll(watchers, _READING)))
    beside_rebuild = partial(Figure, peer="a rebuild", peer_value=rebuild.seconds)
    return [
        beside_rebuild(measure="longest gap in seconds, new scores", value=scores.seconds),
        Figure(measure="rebuilds, new scores", value=scores.rebuilds, at_most=0),
        beside_rebuild(measure="longest gap in seconds, new rules", value=rules.seconds, at_most=1),
        Figure(measure="rebuilds, new rules", value=rules.rebuilds, at_most=1),
        beside_rebuild(measure="longest gap in seconds, new watchers too", value=release.seconds, at_most=1),
        Figure(measure="rebuilds, new watchers too", value=release.rebuilds, at_most=1),
    ]


async def rolling_update(running: list[RoleProcess], successors: Iterable[RoleProcess]) -> None:
    """Replace the processes in the list as a Deployment does: one ends each time that a new one is ready."""
    for place, successor in enumerate(successors):
        await start_all([successor], _PATIENCE_SECONDS)
        await running[place].stop()
        running[place] = successor


def _role(arena: Arena, role: str, *flags: str) -> RoleProcess:
    process = RoleProcess(role, next(_numbers), arena.servers.folder, arena.servers.environment, *flags)
    arena.children.append(process)
    return process


async def _lose_ledger(redis: Redis) -> None:
    await redis.flushall(asynchronous=True)


async def _pause_during(arena: Arena, redis: Redis, change: Coroutine[Any, Any, None]) -> _Pause:
    """Create pods at a steady rate, from before the change until one that was created after it is bound."""
    names: list[str] = []
    ledger, ready_lives = RedisLedger(redis), set[str]()

    async def note_life() -> None:
        with suppress(LedgerLostError):
            await ledger.visit()
            if (status := await ledger.status()).ready:
                ready_lives.add(status.life)

    async def keep_creating() -> None:
        while True:
            names.append(f"new-{next(_numbers)}")
            await arena.create([pod_manifest(names[-1], {})])
            await note_life()
            await asyncio.sleep(1 / _PODS_A_SECOND)

    async def until_next_is_bound() -> float:
        place = len(names)
        while len(names) <= place or names[place] not in arena.bound_at:
            await arena.until_bound(len(arena.bound_at) + 1)
        return arena.bound_at[names[place]]

    async with asyncio.TaskGroup() as group:
        creating = group.create_task(keep_creating())
        began = await until_next_is_bound()
        await change
        await until_next_is_bound()
        await note_life()
        creating.cancel()
    moments = sorted(at for at in arena.bound_at.values() if at >= began)
    return _Pause(max(later - earlier for earlier, later in pairwise(moments)), len(ready_lives) - 1)
