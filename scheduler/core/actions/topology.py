"""Where a gang whose members must run together is tried: in the domains of a tree, an affinity or a claim.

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
from scheduler.core.trees.tree import HOSTNAME
from scheduler.core.view.columns import Mask
from scheduler.core.view.indexes import find
from scheduler.core.view.node import Plane
from scheduler.core.view.view import View
from schemas.errors import InputError
from schemas.pod import Pod
from schemas.rules import Term
from schemas.storage import VolumeClaim

MOST_DOMAINS = 8

_Labels = tuple[tuple[str, str], ...]


@dataclass(frozen=True, eq=False)
class Domain:
    """Nodes to which the members that must run together are confined during one try."""

    nodes: Mask | None = None
    terms: tuple[Term, ...] = ()  # The affinity that ties those members together.
    site: Site | None = None  # It confines all members.
    claim: str = ""  # In place of `terms`: the volume claim that ties them together.

    def allowed_for(self, view: View, pod: Pod) -> Mask | None:
        if self.nodes is None:
            return None
        if self.claim:
            return self.nodes if self.claim in _claims_of(pod) else None
        return self.nodes if pod.rules.affinity == self.terms or is_company(view, self.terms, pod) else None


def domains_for(view: View, pods: Sequence[Pod], sites: Iterable[Site | None]) -> Iterator[Domain]:
    """Yield the domains in which a unit is tried, the best first. A site of None is the whole cluster."""
    for site in sites:
        yield Domain(site=site)
        if len(pods) > 1:
            yield from _by_affinity(view, pods, site)
            yield from _by_shared_claim(view, pods, site)


def _by_affinity(view: View, pods: Sequence[Pod], site: Site | None) -> Iterator[Domain]:
    if follower := next((pod for pod in pods if _awaits_founder(view, pod, pods)), None):
        keys = sorted({term.topology_key for term in follower.rules.affinity})
        for labels in _roomiest(view, follower, keys, site):
            yield Domain(_nodes_with(view, labels), follower.rules.affinity, site)


def _by_shared_claim(view: View, pods: Sequence[Pod], site: Site | None) -> Iterator[Domain]:
    """The first member to mount a claim that is not bound yet chooses the node for all that share it."""
    users = Counter(path for pod in pods for path in _claims_of(pod))
    shared = filter(None, (find(view, VolumeClaim, path) for path in sorted(users) if users[path] > 1))
    undecided = (
        claim.path for claim in shared if not (claim.bound or claim.selected_node or claim.spans_nodes)
    )
    if path := next(undecided, ""):
        user = next(pod for pod in pods if path in _claims_of(pod))
        for labels in _roomiest(view, user, [HOSTNAME], site):
            yield Domain(_nodes_with(view, labels), site=site, claim=path)


def _claims_of(pod: Pod) -> tuple[str, ...]:
    return pod.rules.mounts.claims if pod.rules.mounts else ()


def _nodes_with(view: View, labels: _Labels) -> Mask:
    each_label = (Domains.of(view, key).rows_with(view, [value]) for key, value in labels)
    nodes: Mask = np.logical_and.reduce([mask_of(view, rows) for rows in each_label])
    return nodes


def is_company(view: View, terms: tuple[Term, ...], pod: Pod) -> bool:
    return all(selects(view, term.pods, pod) for term in terms)


def _awaits_founder(view: View, pod: Pod, members: Sequence[Pod]) -> bool:
    terms = pod.rules.affinity
    if not terms or len(view.index(SelectorIndex).tally(*(term.pods for term in terms)).next):
        return False
    return any(is_company(view, terms, member) for member in members)


def _roomiest(view: View, pod: Pod, keys: Sequence[str], site: Site | None) -> list[_Labels]:
    """Order the domains by their free room, and where pods must first leave by their size."""
    try:
        request = view.request(pod)
    except InputError:
        return []
    admitted = fixed_causes(view, request).codes == 0
    rows = np.flatnonzero(admitted & site.nodes if site else admitted)
    room: Counter[_Labels] = Counter()
    size: Counter[_Labels] = Counter()
    for row, copies in zip(rows.tolist(), Room(view, Plane.NEXT).copies(request, rows).tolist(), strict=True):
        state = view.rows[row]
        if state and state.node and all(key in state.node.labels for key in keys):
            domain = tuple((key, state.node.labels[key]) for key in keys)
            room[domain] += copies
            size[domain] += sum(len(state.cards(vendor.name)) for vendor in request.vendors) or 1
    return sorted(room, key=lambda domain: (-room[domain], -size[domain], domain))[:MOST_DOMAINS]
