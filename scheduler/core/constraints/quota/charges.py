"""What a pod costs against its namespace's quotas, by resource. Memory is in MiB for every vendor."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from scheduler.core.fit.card_kinds import grants_on, nodes_by_cards
from scheduler.core.fit.filters import admitted
from scheduler.core.view.columns import Mask
from scheduler.core.view.counters import pod_peak
from scheduler.core.view.request import DeviceRequest, PodRequest
from scheduler.core.view.view import View
from schemas.errors import InputError
from schemas.pod import Container, Pod
from schemas.resources import Amounts, Role, largest, lowest, peak, total
from schemas.seat import Grant
from schemas.vendors import Vendors
from schemas.vendors.cards import Card
from schemas.vendors.nvidia import is_reserved
from schemas.vendors.vendor import Vendor

PREFIX = "quota/"


def counter(namespace: str, resource: str) -> str:
    return f"{PREFIX}{namespace}/{resource}"


def unknown(resource: str) -> str:
    """Name the count of pods that take some of the resource, nobody knows how much."""
    return f"{resource}:unknown"


def charge(pod: Pod, grants: Sequence[Grant], vendors: Vendors) -> Amounts:
    """Return the most that the pod's containers can still use at one time, wherever their cards are."""
    if pod.node and pod.problem and not pod.containers:  # Nothing is known of it.
        return {unknown(resource): 1 for vendor in vendors for resource in vendor.quota_resources()}
    if len(grants) == 1 == len(pod.containers):  # Most pods, which must not pay for the rest.
        cost = vendors[grants[0].vendor].quota_use(pod, grants[0])
    else:
        cost = pod_peak(pod, grants, lambda own: _sum(pod, own, vendors)) if grants else {}
    # Only a pod that was bound by someone else can lack the grants for what it asks. Those of KAI's
    # reservation pods have no size until they are recorded, and any pod can be made to look like one.
    for vendor in vendors.asked_by(*pod.containers) if pod.node else ():
        is_unsized = is_reserved(grants) and not pod.recorded_grants
        if is_unsized or all(grant.vendor != vendor.name for grant in grants):
            active = (each for each in pod.containers if each.role is not Role.INIT or not pod.initialized)
            cost = largest(cost, peak((each.role, _by_request(vendor, pod, each)) for each in active))
    return {resource: amount for resource, amount in cost.items() if amount}


def _sum(pod: Pod, grants: Iterable[Grant], vendors: Vendors) -> Amounts:
    return total(*(vendors[grant.vendor].quota_use(pod, grant) for grant in grants))


def least_charge(asks: Iterable[DeviceRequest]) -> Amounts:
    """Return what the asks cost at least, on any card."""
    return charge_for({ask: _least_use(ask) for ask in asks})


def charge_for(uses: Mapping[DeviceRequest, Mapping[str, int]]) -> Amounts:
    """Add up what each ask takes of one card."""
    costs: dict[tuple[int, Role], Amounts] = {}
    for ask, use in uses.items():
        place = (ask.container, ask.role)
        costs[place] = total(costs.get(place, {}), {name: n * ask.share.count for name, n in use.items()})
    return peak((role, cost) for (_, role), cost in costs.items())


def _least_use(ask: DeviceRequest) -> Amounts:
    # Whatever its size, a card's share is some memory, which a quota that is used up cannot give.
    use, memory = ask.vendor.least_use(ask.share), ask.vendor.memory_resource
    return use | {memory: max(1, use[memory])} if memory in use else use


def _by_request(vendor: Vendor, pod: Pod, container: Container) -> Amounts:
    try:
        share = vendor.share(container, pod.annotations) if vendor.wants_cards(container) else None
    except InputError:
        return {unknown(resource): 1 for resource in vendor.quota_resources()}
    if share is None:
        return {}
    cost = {resource: amount * share.count for resource, amount in vendor.least_use(share).items()}
    # Nobody asks for no memory, or for no percent: there, 0 means that the amount depends on the card.
    relative = (vendor.memory_resource, vendor.cores_resource if share.cores_percent else "")
    return cost | {unknown(resource): 1 for resource in relative if cost.get(resource) == 0}


class Prices(NamedTuple):
    least: Amounts  # On any node.
    by_nodes: list[tuple[Amounts, Mask]]  # Of one vendor's resources each.


def prices(view: View, pod: Pod, request: PodRequest) -> Prices:
    kept: dict[object, Prices] = view.cached(("prices", request), dict)
    if (era := (view.node_changes.clock, len(view.rows))) not in kept:
        kept.clear()
        kept[era] = _prices(view, pod, request)
    return kept[era]


def _prices(view: View, pod: Pod, request: PodRequest) -> Prices:
    least, by_nodes = least_charge(request.devices), []
    allowed = admitted(view, request, np.arange(len(view.rows)))
    for vendor in request.vendors:
        asks = [ask for ask in request.devices if ask.vendor is vendor]
        found = []
        for cards, rows in nodes_by_cards(view, vendor, allowed):
            uses = {ask: lowest(*_uses(pod, ask, cards)) for ask in asks}
            if all(uses.values()):
                found.append((charge_for(uses), rows))
        least |= lowest(*(cost for cost, _ in found))
        by_nodes += found
    return Prices(least, by_nodes)


def _uses(pod: Pod, ask: DeviceRequest, cards: Sequence[Card]) -> list[Amounts]:
    """Return what the ask counts for, in each way in which an idle one of the cards could serve it."""
    return [ask.vendor.quota_use(pod, grant) for card in cards for grant in grants_on(card, ask)]
