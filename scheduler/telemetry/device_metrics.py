"""The gauges of DRA devices and claims. HAMi's names are left to the cards of device plugins."""

from collections import Counter
from collections.abc import Iterator

from runtime.exposition import Page, labels
from scheduler.core.fit.dra.excess import counters_of, is_in_use
from scheduler.core.view.claims import ClaimState
from scheduler.core.view.pools import Pool
from scheduler.core.view.view import View

GAUGES = {
    "allot_dra_card_memory_bytes": "The memory of a card that a DRA driver serves.",
    "allot_dra_card_allocated_bytes": "What claims have of that memory.",
    "allot_dra_devices": "The devices that a driver publishes. Each possible partition is one.",
    "allot_dra_allocated_devices": "Those that a claim has, wholly or in part.",
    "allot_dra_unusable_pools": "A driver's pools that are incomplete or invalid.",
    "allot_resource_claims": "ResourceClaims that are pending, allocated for pods, or allocated and unused.",
}


def add_device_metrics(page: Page, view: View) -> Iterator[None]:
    """Yield after each pool. A cluster without DRA gets no samples."""
    devices, allocated, unusable = Counter[str](), Counter[str](), Counter[str]()
    for pool in list(view.claims.pools.by_id.values()):
        used = counters_of(view, pool)
        devices[pool.driver] += len(pool.devices)
        allocated[pool.driver] += sum(1 for device in pool.devices if is_in_use(device, used))
        unusable[pool.driver] += 1 if pool.problem else 0
        if pool.node in view.nodes and pool.node:
            _add_cards(page, view, pool)
        yield
    for driver, count in devices.items():
        named = labels({"driver": driver})
        page.add("allot_dra_devices", named, count)
        page.add("allot_dra_allocated_devices", named, allocated[driver])
        page.add("allot_dra_unusable_pools", named, unusable[driver])
    claims = Counter(_state_of(state) for state in view.claims.states.values() if state.claim)
    for state in ("pending", "allocated", "unused") if claims or devices else ():
        page.add("allot_resource_claims", labels({"state": state}), claims[state])


def _add_cards(page: Page, view: View, pool: Pool) -> None:
    used = counters_of(view, pool)
    for card in pool.cards:
        named = labels({"node": pool.node, "card": card.id, "driver": pool.driver, "model": card.model})
        allocated_mib = min(used.get(card.counters[0], 0), card.memory_mib)
        page.add("allot_dra_card_memory_bytes", named, card.memory_mib << 20)
        page.add("allot_dra_card_allocated_bytes", named, allocated_mib << 20)


def _state_of(state: ClaimState) -> str:
    if not state.allocation:
        return "pending"
    return "allocated" if state.uses else "unused"
