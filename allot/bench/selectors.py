"""One pod at a time on 40,000 DRA devices, while other pods bring selectors that are new."""

import asyncio
import time
from statistics import median

from allot.bench.arena import ALLOT, Arena, fresh_arena
from allot.bench.figure import Figure, scaled
from allot.bench.work import claiming_pod, dra_nodes
from allot.sandbox.dra.drivers import NVIDIA

_WARM_UP, _UNDISTURBED = 3, 20
_FEWEST_NODES = 25  # They hold every pod.
# The ordinary pods leave free the cards that the others will ask for.
_FIRST_FOUR_CARDS = "device.attributes['resource.kubernetes.io'].numaNode == 0"
_LONGEST_MS = 250  # Far below the time that one selector takes on all devices.


async def run(scale: float) -> list[Figure]:
    nodes = max(scaled(5000, scale), _FEWEST_NODES)
    async with fresh_arena(dra_nodes(nodes)) as arena:
        await arena.start(ALLOT)
        usual = [await _ordinary_ms(arena) for _ in range(_WARM_UP + _UNDISTURBED)][_WARM_UP:]
        beside, own_seconds = [], []
        for number in (0, nodes // 2, nodes - 1):
            name, started = f"choosy-{number}", time.perf_counter()
            await _submit(arena, name, _only_card(f"gpu-n{number}-7"))
            beside.append(await _ordinary_ms(arena))
            while name not in arena.bound_at:
                beside.append(await _ordinary_ms(arena))
            own_seconds.append(arena.bound_at[name] - started)
    return [
        Figure(measure="longest ms of another pod", value=max(beside), at_most=_LONGEST_MS),
        Figure(
            measure="median ms of another pod",
            value=median(beside),
            peer="no new selector",
            peer_value=median(usual),
        ),
        Figure(measure="longest seconds of a pod with a new selector", value=max(own_seconds)),
    ]


def _only_card(uuid: str) -> str:
    """The worst case: it reads what no two devices share, and through a function."""
    return f"device.attributes['{NVIDIA}'].uuid.lowerAscii() == '{uuid}'"


async def _submit(arena: Arena, name: str, *selectors: str) -> None:
    for manifest in claiming_pod(name, *selectors):
        await arena.create([manifest])


async def _ordinary_ms(arena: Arena) -> float:
    """Time a pod whose selectors are known, from the request that creates its claim to its Binding."""
    await asyncio.sleep(0.02)
    name, started = f"ordinary-{len(arena.bound_at)}", time.perf_counter()
    await _submit(arena, name, _FIRST_FOUR_CARDS)
    while name not in arena.bound_at:
        await arena.until_bound(len(arena.bound_at) + 1)
    return 1000 * (arena.bound_at[name] - started)
