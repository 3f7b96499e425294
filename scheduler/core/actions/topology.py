"""Where a gang whose members must run together can start.

The first member may go to any domain, and the others must follow it. The best node for one is often in a
domain that is too small for all, so the gang is also tried in the domains that have the most room.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
from msgspec.structs import replace

from scheduler.core.constraints.pods.index import SelectorIndex, selects
from scheduler.core.fit.cards import cores_needed, memory_needed
from scheduler.core.fit.filters import fixed_causes
from scheduler.core.fit.screen import card_loads, card_misfits, free_amounts
from scheduler.core.view.columns import Ints
from scheduler.core.view.node import Plane
from scheduler.core.view.request import PodRequest
from scheduler.core.view.view import View
from schemas.errors import InputError
from schemas.pod import Pod
from schemas.rules import Term

MOST_DOMAINS = 8

_Domain = tuple[tuple[str, str], ...]


def confinements(view: View, pods: Sequence[Pod]) -> Iterator[Callable[[Pod], Pod]]:
    """Yield ways to try the pods again: each keeps those that must run together in one domain."""
    if len(pods) > 1 and (follower := next((pod for pod in pods if _awaits_founder(view, pod, pods)), None)):
        for domain in _roomiest(view, follower):
            yield partial(_confined, view, follower.rules.affinity, domain)


def is_company(view: View, terms: tuple[Term, ...], pod: Pod) -> bool:
    return all(selects(view, term.pods, pod) for term in terms)


def _awaits_founder(view: View, pod: Pod, members: Sequence[Pod]) -> bool:
    terms = pod.rules.affinity
    if not terms or len(view.index(SelectorIndex).tally(*(term.pods for term in terms)).next):
        return False
    return any(is_company(view, terms, member) for member in members)


def _confined(view: View, terms: tuple[Term, ...], domain: _Domain, pod: Pod) -> Pod:
    together = pod.rules.affinity == terms or is_company(view, terms, pod)
    return replace(pod, rules=replace(pod.rules, within=domain)) if together else pod


def _roomiest(view: View, pod: Pod) -> list[_Domain]:
    """Order the domains by their free room, and where pods must first leave by their size."""
    try:
        request = view.request(pod)
    except InputError:
        return []
    rows = (fixed_causes(view, request)[0] == 0).nonzero()[0]
    keys = sorted({term.topology_key for term in pod.rules.affinity})
    room: Counter[_Domain] = Counter()
    size: Counter[_Domain] = Counter()
    for row, copies in zip(rows.tolist(), _copies(view, request, rows).tolist(), strict=True):
        if (state := view.rows[row]) and state.node and all(key in state.node.labels for key in keys):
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
        by_memory = (load.memory_mib - load.used_memory_mib) // np.maximum(
            memory_needed(share, load.memory_mib), 1
        )
        by_cores = (load.cores - load.used_cores) // np.maximum(cores_needed(share, load.cores), 1)
        shares = np.minimum(slots, np.minimum(by_memory, np.where(load.cores, by_cores, slots)))
        bounds.append(np.maximum(shares, 0).sum(axis=1) // share.count)
    copies: Ints = np.maximum(np.min(bounds, axis=0), 0)
    return copies
