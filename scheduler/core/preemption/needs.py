"""How much of each counter must be freed for a pod to fit. It is necessary, and often not enough."""

from collections.abc import Iterator
from typing import Any

from scheduler.core.demand import Ask, Demand
from scheduler.core.fit import cores_needed, memory_needed
from scheduler.core.nodes import Load


def card_deficits(load: Load, ask: Ask, demand: Demand) -> tuple[Any, Any, Any]:
    """Say by how much `fit.shortages` finds each counter too high. The load may hold numbers or arrays."""
    share = ask.share
    cores = cores_needed(share, load.cores)
    alone = (demand.card_policy.unused_only or share.exclusive) | ((cores == 100) & (load.cores == 100))
    if not (share.cores or share.cores_percent or share.overrides_cores):
        cores = load.cores > 0
    return (
        load.used_memory_mib + memory_needed(share, load.memory_mib) - load.memory_mib,
        load.used_cores + cores - load.cores,
        load.used_slots - (load.slots - 1) * (1 - alone),
    )


def node_wants(demand: Demand) -> Iterator[tuple[str, int | None]]:
    """Yield each of the node's own counters with the amount asked of it, or None if it must be zero."""
    yield from demand.requests.items()
    yield from ((counter, None) for counter in demand.vacancies)
