"""Where more is allocated than a device has. A card's memory only approximates that for partitions."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from scheduler.core.view.pools import Pool, PoolDevice
from scheduler.core.view.view import View
from schemas.dra.allocation import write_quantity


class Excess(NamedTuple):
    subject: str  # A device or a counter set.
    figures: str
    devices: list[PoolDevice]  # Those whose allocations add up to it.


def counters_of(view: View, pool: Pool, *, upcoming: bool = False) -> Mapping[str, int]:
    """Return the counters that hold the pool's use in *now*, or else in *next*."""
    if not pool.node:
        return view.shared_counters(upcoming=upcoming)
    state = view.nodes.get(pool.node)
    if state is None:
        return {}
    return state.next if upcoming else state.now


def is_in_use(device: PoolDevice, used: Mapping[str, int]) -> bool:
    return device.whole in used or device.shares in used


def excesses(pool: Pool, devices: Iterable[PoolDevice], used: Mapping[str, int]) -> Iterator[Excess]:
    """Check these devices of the pool, and the counter sets that they draw on."""
    in_use = [device for device in devices if is_in_use(device, used)]
    for device in in_use:
        if figures := _beyond_device(device, used):
            yield Excess(f"device {device.id}", figures, [device])
    for name in sorted({name for device in in_use for name in device.spec.draws}):
        drawing = [device for device in pool.drawing_on[name] if is_in_use(device, used)]
        drawn = sum((Counter(device.spec.draws[name]) for device in drawing), Counter[str]())
        if figures := _beyond(drawn, pool.counters.get(name, {})):
            yield Excess(f"counter set {pool.id}/{name}", figures, drawing)


def _beyond_device(device: PoolDevice, used: Mapping[str, int]) -> str:
    whole, shares = used.get(device.whole, 0), used.get(device.shares, 0)
    if whole + shares > 1 and (whole or not device.spec.shareable):
        return f"{whole + shares} of 1 allocation"
    sizes = {name: capacity.value for name, capacity in device.spec.capacity.items()}
    return _beyond({name: used.get(device.capacity_counter(name), 0) for name in sizes}, sizes)


def _beyond(taken: Mapping[str, int], sizes: Mapping[str, int]) -> str:
    for name, size in sorted(sizes.items()):
        if taken.get(name, 0) > size:
            return f"{write_quantity(taken[name])} of {write_quantity(size)} {name}"
    return ""
