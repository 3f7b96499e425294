"""Where a gang whose members must run together can start.

The first member may go to any domain, and the others must follow it. The best node for one is often in a
domain that is too small for all, so the gang is also tried in the domains that have the most room.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from scheduler.core.constraints.domains import Domains, mask_of
from scheduler.core.constraints.pods.index import SelectorIndex, selects
from scheduler.core.fit.arithmetic import needs
from scheduler.core.fit.filters import fixed_causes
from scheduler.core.fit.screen import card_loads, card_misfits, free_amounts
from scheduler.core.view.columns import Ints, Mask
from scheduler.core.view.node import Plane
from scheduler.core.view.request import PodRequest
from scheduler.core.view.view import View
from schemas.errors import InputError
from schemas.pod import Pod
from schemas.rules import Term

MOST_DOMAINS = 8

_Labels = tuple[tuple[str, str], ...]


@dataclass(frozen=True, eq=False)
class Domain:
    """Nodes to which the members that must run together are confined during one try."""

    nodes: Mask | None = None
    terms: tuple[Term, ...] = ()  # The affinity that ties those members together.

    def allowed_for(self, view: View, pod: Pod) -> Mask | None:
        if self.nodes is None:
            return None
        return self.nodes if pod.rules.affinity == self.terms or is_company(view, self.terms, pod) else None


ANYWHERE = Domain()


def domains_for(view: View, pods: Sequence[Pod]) -> Iterator[Domain]:
    """Yield the domains in which a unit is tried, the best first."""
    yield ANYWHERE
    if len(pods) < 2:
        return
    if follower := next((pod for pod in pods if _awaits_founder(view, pod, pods)), None):
        for labels in _roomiest(view, follower):
            each_label = (Domains.of(view, key).rows_with(view, [value]) for key, value in labels)
            nodes = np.logical_and.reduce([mask_of(view, rows) for rows in each_label])
            yield Domain(nodes, follower.rules.affinity)


def is_company(view: View, terms: tuple[Term, ...], pod: Pod) -> bool:
    return all(selects(view, term.pods, pod) for term in terms)


def _awaits_founder(view: View, pod: Pod, members: Sequence[Pod]) -> bool:
    terms = pod.rules.affinity
    if not terms or len(view.index(SelectorIndex).tally(*(term.pods for term in terms)).next):
        return False
    return any(is_company(view, terms, member) for member in members)


def _roomiest(view: View, pod: Pod) -> list[_Labels]:
    """Order the domains by their free room, and where pods must first leave by their size."""
    try:
        request = view.request(pod)
    except InputError:
        return []
    rows = (fixed_causes(view, request).codes == 0).nonzero()[0]
    keys = sorted({term.topology_key for term in pod.rules.affinity})
    room: Counter[_Labels] = Counter()
    size: Counter[_Labels] = Counter()
    for row, copies in zip(rows.tolist(), _copies(view, request, rows).tolist(), strict=True):
        state = view.rows[row]
        if state and state.node and all(key in state.node.labels for key in keys):
            domain = tuple((key, state.node.labels[key]) for key in keys)
            room[domain] += copies
            size[domain] += sum(len(state.cards(vendor.name)) for vendor in request.vendors) or 1
    return sorted(room, key=lambda domain: (-room[domain], -size[domain], domain))[:MOST_DOMAINS]


def _copies(view: View, request: PodRequest, rows: Ints) -> Ints:
    """Estimate how many such pods each row has room for."""
    bounds = [
        free_amounts(view, resource, Plane.NEXT)[rows] // amount
        for resource, amount in request.resources.items()
        if amount
    ]
    for ask in request.devices:
        load, share = card_loads(view, ask, Plane.NEXT, rows), ask.share
        slots = np.where(card_misfits(view, ask)[rows], 0, load.slots - load.used_slots)
        needed = needs(load, share)
        by_memory = (load.memory_mib - load.used_memory_mib) // np.maximum(needed.memory_mib, 1)
        by_cores = (load.cores - load.used_cores) // np.maximum(needed.cores, 1)
        shares = np.minimum(slots, np.minimum(by_memory, np.where(load.cores, by_cores, slots)))
        bounds.append(np.maximum(shares, 0).sum(axis=1) // share.count)
    copies: Ints = np.maximum(np.min(bounds, axis=0), 0)
    return copies
