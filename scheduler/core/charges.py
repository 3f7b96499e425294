"""What a pod costs against its namespace's quotas, by resource. Memory is in MiB for every vendor."""

from collections.abc import Iterable, Sequence

from scheduler.core.demand import Ask
from scheduler.core.fit import memory_needed
from schemas.errors import InputError
from schemas.pod import Pod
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
    costs = []
    for position, container in enumerate(pod.containers):
        if container.resources and (container.role is not Role.INIT or not pod.initialized):
            own = [grant for grant in grants if grant.container == position]
            served = {grant.vendor for grant in own}
            parts = [_cost(vendors[grant.vendor], grant.memory_mib, grant.cores) for grant in own]
            parts += (
                _unassigned_cost(pod, position, vendor)
                for vendor in vendors
                if vendor.count_resource in container.resources and vendor.name not in served
            )
            costs.append((container.role, total(*parts)))
    return peak(costs)


def least_charge(asks: Iterable[Ask], card_mib: int = 0) -> Amounts:
    """Return what the asks cost at least, on cards of this size or, by default, on any."""
    costs: dict[tuple[int, Role], Amounts] = {}
    for ask in asks:
        memory, place = max(1, memory_needed(ask.share, card_mib)), (ask.container, ask.role)
        cost = _cost(ask.vendor, memory * ask.share.count, ask.share.cores * ask.share.count)
        costs[place] = total(costs.get(place, {}), cost)
    return peak((role, cost) for (_, role), cost in costs.items())


def _unassigned_cost(pod: Pod, position: int, vendor: Vendor) -> Amounts:
    """Go by the request, for a container whose cards are not known."""
    try:
        share = vendor.share(pod.containers[position], pod.annotations)
    except InputError:
        return {unknown(resource): 1 for resource in _cost(vendor, 1, 1)}
    if share is None:
        return {}
    cost = _cost(vendor, share.memory_mib * share.count, share.cores * share.count)
    return cost if share.memory_mib else cost | {unknown(resource): 1 for resource in _cost(vendor, 1, 0)}


def _cost(vendor: Vendor, memory_mib: int, cores: int) -> Amounts:
    amounts = ((vendor.memory_resource, memory_mib), (vendor.cores_resource, cores))
    return {resource: amount for resource, amount in amounts if resource and amount}
