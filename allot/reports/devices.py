"""What `top` and `why` say of DRA devices, beyond the cards that they count as."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import msgspec

from scheduler.core.fit.dra.excess import counters_of, is_in_use
from scheduler.core.view.claim_seats import footprint_of
from scheduler.core.view.pools import Pool
from scheduler.core.view.view import View
from schemas.dra.allocation import ClaimUse, Result, write_quantity
from schemas.dra.claims import ResourceClaim
from schemas.evictions import show_names
from schemas.pod import Pod
from schemas.seat import Seat
from schemas.vendors.cards import card_counters


class PoolUse(msgspec.Struct, frozen=True, kw_only=True):
    driver: str
    pool: str
    devices: int  # Those that are not drawn as a node's cards.
    used_devices: int
    problem: str = ""  # Why none of its devices can be allocated.


class PodlessClaim(msgspec.Struct, frozen=True, kw_only=True):
    """What a claim has of a card, while no pod is charged for that."""

    claim: str
    memory_mib: int
    cores: int


class ClaimedDevice(msgspec.Struct, frozen=True, kw_only=True):
    claim: str  # Its name.
    request: str
    device: str  # As DRIVER/POOL/NAME.
    part: str  # How much of it, in words.
    card: str = ""  # The one of the pod's node that it is, or is a part of.


def pool_uses(view: View, pools: Iterable[Pool]) -> Iterator[PoolUse]:
    """Leave out the pools of which their cards say all."""
    for pool in pools:
        others = [device for device in pool.devices if not (device.card and pool.node)]
        if others or pool.problem:
            used = counters_of(view, pool)
            yield PoolUse(
                driver=pool.driver,
                pool=pool.name,
                devices=len(others),
                used_devices=sum(1 for device in others if is_in_use(device, used)),
                problem=pool.problem,
            )


def podless_claims(view: View) -> dict[tuple[str, str], list[PodlessClaim]]:
    """Return them by node and card."""
    found = defaultdict(list)
    for path, state in sorted(view.claims.states.items()):
        if state.allocation and state.uncarried.now:
            cards = {grant.card for grant in footprint_of(view.claims.pools, state.allocation).grants}
            for node, amounts in state.uncarried.now.items():
                for card in cards:
                    memory, cores, slots = (amounts.get(counter, 0) for counter in card_counters(card))
                    if slots > 0:
                        found[node, card].append(PodlessClaim(claim=path, memory_mib=memory, cores=cores))
    return found


def sharers_of(view: View, key: str, uses: Iterable[ClaimUse]) -> list[str]:
    """Name the other pods that are seated with one of these claims."""
    others = {other for use in uses for other in view.claims.states[use.claim].uses} - {key}
    return sorted(view.pods[other].path for other in others if other in view.pods)


def seated_devices(view: View, seat: Seat) -> Iterator[ClaimedDevice]:
    for use in seat.claims:
        for result in use.allocation.results:
            device = view.claims.pools.device_of(result)
            card = device.card.id if device and device.card and device.pool.node == seat.node else ""
            yield claimed_device(use.claim, result, card)


def claimed_device(claim: str, result: Result, card: str = "") -> ClaimedDevice:
    if result.admin:
        part = "admin access to"
    elif result.consumed is None:
        part = "all of"
    else:
        amounts = " and ".join(f"{write_quantity(amount)} {name}" for name, amount in result.consumed)
        part = f"{amounts or 'a share'} of"
    name = claim.partition("/")[2]
    return ClaimedDevice(claim=name, request=result.request, device=result.device_id, part=part, card=card)


def awaited_conditions(pod: Pod, claims: Iterable[ResourceClaim]) -> str:
    """Say which binding conditions keep a pod that has its devices from being bound, if any do."""
    unmet = {
        f"{condition} for device {result.device_id}"
        for claim in claims
        if claim.allocation and pod.uid in claim.pods and not pod.node
        for result in claim.allocation.results
        for condition in result.conditions
        if (result.device_id, condition) not in claim.conditions
    }
    return f"It is bound once the driver reports {show_names(unmet)}." if unmet else ""
