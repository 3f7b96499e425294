"""What a pod costs against its namespace's quotas, by resource. Memory is in MiB for every vendor."""

from collections.abc import Iterable, Mapping, Sequence

from scheduler.core.counters import pod_peak
from scheduler.core.demand import Ask
from schemas.errors import InputError
from schemas.pod import Container, Pod
from schemas.resources import Amounts, Role, peak, total
from schemas.seat import Grant
from schemas.vendors import Vendors
from schemas.vendors.vendor import Vendor

PREFIX = "quota/"


def counter(namespace: str, resource: str) -> str:
    return f"{PREFIX}{namespace}/{resource}"


def unknown(resource: str) -> str:
    """Name the count of pods that take some of the resource, nobody knows how much."""
    return f"{resource}:unknown"


def charge(pod: Pod, grants: Sequence[Grant], vendors: Vendors) -> Amounts:
    """Return the most that the pod's containers can still use at one time, wherever their cards are."""
    if len(grants) == 1 == len(pod.containers):  # Most pods, which must not pay for the rest.
        cost = vendors[grants[0].vendor].quota_use(pod, grants[0])
    else:
        cost = pod_peak(pod, grants, lambda own: _sum(pod, own, vendors)) if grants else {}
    # Only a pod that was bound by someone else can lack the grants for what it asks.
    for vendor in vendors.asked_by(*pod.containers) if pod.node else ():
        if all(grant.vendor != vendor.name for grant in grants):
            active = (each for each in pod.containers if each.role is not Role.INIT or not pod.initialized)
            cost |= peak((each.role, _by_request(vendor, pod, each)) for each in active)
    return {resource: amount for resource, amount in cost.items() if amount}


def _sum(pod: Pod, grants: Iterable[Grant], vendors: Vendors) -> Amounts:
    return total(*(vendors[grant.vendor].quota_use(pod, grant) for grant in grants))


def least_charge(asks: Iterable[Ask]) -> Amounts:
    """Return what the asks cost at least, on any card."""
    return charge_for({ask: _least_use(ask) for ask in asks})


def charge_for(uses: Mapping[Ask, Mapping[str, int]]) -> Amounts:
    """Add up what each ask takes of one card."""
    costs: dict[tuple[int, Role], Amounts] = {}
    for ask, use in uses.items():
        place = (ask.container, ask.role)
        costs[place] = total(costs.get(place, {}), {name: n * ask.share.count for name, n in use.items()})
    return peak((role, cost) for (_, role), cost in costs.items())


def _least_use(ask: Ask) -> Amounts:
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
