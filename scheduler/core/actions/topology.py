"""The domains in which a gang whose members must run together is tried: those of a tree, or of pod affinity.

Under affinity the first member may go to any domain, and the others must follow it. The best node for one is
often in a domain that is too small for all, so the gang is also tried in the domains that have the most room.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from scheduler.core.actions.sites import Site
from scheduler.core.constraints.domains import Domains, mask_of
from scheduler.core.constraints.pods.index import SelectorIndex, selects
from scheduler.core.fit.filters import fixed_causes
from scheduler.core.fit.room import Room
from scheduler.core.view.columns import Mask
from scheduler.core.view.node import Plane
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
    site: Site | None = None  # It confines all members.

    def allowed_for(self, view: View, pod: Pod) -> Mask | None:
        if self.nodes is None:
            return None
        return self.nodes if pod.rules.affinity == self.terms or is_company(view, self.terms, pod) else None


def domains_for(view: View, pods: Sequence[Pod], sites: Iterable[Site | None]) -> Iterator[Domain]:
    """Yield the domains in which a unit is tried, the best first. A site of None is the whole cluster."""
    for site in sites:
        yield Domain(site=site)
        yield from _by_affinity(view, pods, site) if len(pods) > 1 else ()


def _by_affinity(view: View, pods: Sequence[Pod], site: Site | None) -> Iterator[Domain]:
    if follower := next((pod for pod in pods if _awaits_founder(view, pod, pods)), None):
        for labels in _roomiest(view, follower, site):
            each_label = (Domains.of(view, key).rows_with(view, [value]) for key, value in labels)
            nodes = np.logical_and.reduce([mask_of(view, rows) for rows in each_label])
            yield Domain(nodes, follower.rules.affinity, site)


def is_company(view: View, terms: tuple[Term, ...], pod: Pod) -> bool:
    return all(selects(view, term.pods, pod) for term in terms)


def _awaits_founder(view: View, pod: Pod, members: Sequence[Pod]) -> bool:
    terms = pod.rules.affinity
    if not terms or len(view.index(SelectorIndex).tally(*(term.pods for term in terms)).next):
        return False
    return any(is_company(view, terms, member) for member in members)


def _roomiest(view: View, pod: Pod, site: Site | None) -> list[_Labels]:
    """Order the domains by their free room, and where pods must first leave by their size."""
    try:
        request = view.request(pod)
    except InputError:
        return []
    admitted = fixed_causes(view, request).codes == 0
    rows = np.flatnonzero(admitted & site.nodes if site else admitted)
    keys = sorted({term.topology_key for term in pod.rules.affinity})
    room: Counter[_Labels] = Counter()
    size: Counter[_Labels] = Counter()
    for row, copies in zip(rows.tolist(), Room(view, Plane.NEXT).copies(request, rows).tolist(), strict=True):
        state = view.rows[row]
        if state and state.node and all(key in state.node.labels for key in keys):
            domain = tuple((key, state.node.labels[key]) for key in keys)
            room[domain] += copies
            size[domain] += sum(len(state.cards(vendor.name)) for vendor in request.vendors) or 1
    return sorted(room, key=lambda domain: (-room[domain], -size[domain], domain))[:MOST_DOMAINS]
