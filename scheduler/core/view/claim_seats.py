"""What a ResourceClaim's devices add to counters, and how a pod's seat carries them."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from scheduler.core.view import counters
from scheduler.core.view.node import add_amounts
from scheduler.core.view.pools import Pools, serves_gpus
from schemas.dra.allocation import DRA, Allocation, ClaimUse, Result
from schemas.resources import Amounts
from schemas.seat import Grant, Seat, plugin_grants

SPANNING = ""  # In place of a node, for the counters of pools that span nodes.


class Footprint(NamedTuple):
    amounts: dict[str, Amounts]  # By node.
    grants: tuple[Grant, ...]


def footprint_of(pools: Pools, allocation: Allocation) -> Footprint:
    """A device that no slice lists adds to no counter, until one does."""
    by_node: dict[str, Amounts] = {}
    grants = []
    for result in allocation.results:
        device = pools.device_of(result)
        if result.admin:
            continue
        if device is None:
            if serves_gpus(result.driver):
                grants.append(_on_unknown_card(result))
            continue
        amounts = by_node.setdefault(device.pool.node, {})
        taken = {device.capacity_counter(name): amount for name, amount in result.consumed or ()}
        add_amounts(amounts, taken | {device.whole if result.consumed is None else device.shares: 1}, 1)
        grant = device.grant(result.consumed)
        if grant:
            grants.append(grant)
        if device.pool.node:
            add_amounts(amounts, counters.grant_amounts([grant] if grant else ()) | {counters.DEVICES: 1}, 1)
    return Footprint(by_node, tuple(grants))


def _on_unknown_card(result: Result) -> Grant:
    """Its queue stays charged, also while the driver restarts and lists nothing."""
    return Grant(container=0, vendor=DRA, card=result.device_id, memory_mib=0, cores=0, lasting=True)


def with_claims(pools: Pools, seat: Seat, carried: Iterable[ClaimUse], joined: Iterable[ClaimUse]) -> Seat:
    amounts, shared, grants, uses = dict(seat.amounts), dict(seat.shared), seat.grants, list(joined)
    for use in carried:
        footprint = footprint_of(pools, use.allocation)
        own, spanning = footprint.amounts.get(seat.node, {}), footprint.amounts.get(SPANNING, {})
        add_amounts(amounts, own, 1)
        add_amounts(shared, spanning, 1)
        grants += footprint.grants
        uses.append(replace(use, amounts=own, shared=spanning))
    uses.sort(key=lambda use: use.claim)
    return replace(seat, amounts=amounts, shared=shared, grants=grants, claims=tuple(uses))


def without_claims(seat: Seat) -> Seat:
    if not seat.claims:
        return seat
    amounts, shared = dict(seat.amounts), dict(seat.shared)
    for use in seat.claims:
        add_amounts(amounts, use.amounts, -1)
        add_amounts(shared, use.shared, -1)
    return replace(seat, amounts=amounts, shared=shared, grants=plugin_grants(seat.grants), claims=())


def has_same_devices(seat: Seat, other: Seat) -> bool:
    return [(use.allocation, use.is_new) for use in seat.claims] == [
        (u.allocation, u.is_new) for u in other.claims
    ]
