"""How far nodes are from having room for a pod, in thousandths of a card or of a request."""

from collections.abc import Collection, Iterable
from functools import lru_cache, reduce
from math import ceil
from operator import or_

import numpy as np

from scheduler.core.fit.arithmetic import needs, shortages
from scheduler.core.fit.cards import card_misfit
from scheduler.core.fit.dra.supply import HOPELESS, supplies
from scheduler.core.fit.dra.usage import are_free
from scheduler.core.fit.filters import admitted, fixed_causes
from scheduler.core.fit.screen import card_loads, card_misfits, free_amounts, most_shares
from scheduler.core.view import columns
from scheduler.core.view.columns import ALL_ROWS, Ints, Mask
from scheduler.core.view.node import Load, NodeState, Plane
from scheduler.core.view.request import PodRequest
from scheduler.core.view.view import View
from schemas.seat import Seat, Stage, plugin_grants
from schemas.vendors.cards import Share

NEVER = 2**30
_WHOLE = 1000
_FEW = 4  # Rows, which are quicker done one by one.


class Nearest:
    """Finds the node that is nearest to fitting one request, while the draft changes."""

    def __init__(self, view: View, request: PodRequest) -> None:
        self._view, self._request = view, request
        self._distances = _distances(view, request, np.arange(len(view.rows)))
        self._ruled_out = np.zeros(len(view.rows), np.bool_)
        self._clock = view.any_changes.clock
        # A distance counts cards. Where one can hold several of a container's shares, fewer may do.
        any_card = np.ones((len(view.rows), 1), bool)
        self._overstates = any(
            most_shares(view, ask, ALL_ROWS, any_card).max() > 1 for ask in request.devices
        )

    def may_have_room(self) -> bool:
        self._catch_up()
        return self._overstates or not self._distances.all()

    def node(self, nearer_than: int, barred: Iterable[Mask]) -> NodeState | None:
        view = self._view
        self._catch_up()
        distances = np.where(reduce(np.logical_or, barred, self._ruled_out), NEVER, self._distances)
        # Pods end and holds do not, so of two nodes that are as far, the one without holds is better.
        held = columns.column(
            view, "has holds", view.any_changes, lambda s, _: any(_is_hold(each) for each in s.seats.values())
        )
        row = int((distances << 21 | held << 20 | columns.name_order(view)).argmin())
        return view.rows[row] if distances[row] < nearer_than else None

    def rule_out(self, state: NodeState) -> None:
        self._ruled_out[state.row] = True

    def _catch_up(self) -> None:
        view, request = self._view, self._request
        changed, self._clock = view.any_changes.since(self._clock), view.any_changes.clock
        if changed is None or len(changed) > _FEW:
            rows = np.arange(len(view.rows)) if changed is None else np.array(list(changed))
            self._distances[rows] = _distances(view, request, rows)
            return
        for row in changed:
            self._distances[row] = _distance(view, request, view.rows[row])


def distance_of(view: View, request: PodRequest, hold: Seat) -> int:
    """Return how far the very cards of a lifted hold are from fitting the pod."""
    if hold.node not in view.nodes:
        return NEVER
    state, held = view.nodes[hold.node], {(grant.vendor, grant.card) for grant in plugin_grants(hold.grants)}
    if not held <= {(vendor, card.id) for vendor in state.devices for card in state.cards(vendor)}:
        return NEVER
    if hold.claims and request.otherwise and not all(use.uid for use in hold.claims):
        request = request.otherwise
    distance = _distance(view, request, state, held)
    # Other devices of the node may be free, and the hold should then move to those.
    return distance if distance == NEVER or are_free(view, state, hold, Plane.NEXT) else distance + 1


def _is_hold(seat: Seat) -> bool:
    return seat.stage is Stage.HELD


def _distances(view: View, request: PodRequest, rows: Ints) -> Ints:
    total = np.where(admitted(view, request, rows), 0, NEVER)
    for resource, amount in request.resources.items():
        lacking = amount - free_amounts(view, resource, Plane.NEXT)[rows]
        total += np.ceil(np.clip(lacking / max(1, amount), 0, _WHOLE) * _WHOLE).astype(np.int64)
        total[columns.allocatables(view, resource)[rows] < amount] = NEVER
    for ask in request.devices:
        load, unused_only = card_loads(view, ask, Plane.NEXT, rows), request.card_policy.unused_only
        gaps = np.where(card_misfits(view, ask)[rows], NEVER, _gaps(load, ask.share, unused_only))
        enough = ask.share.count <= gaps.shape[1]
        total += np.sort(gaps, axis=1)[:, : ask.share.count].sum(axis=1) if enough else NEVER
    if request.claims:
        to_free = supplies(view, request.claims, Plane.NEXT).to_free[rows]
        total += np.where(to_free < HOPELESS, to_free * _WHOLE, NEVER)
    return np.minimum(total, NEVER)


def _distance(
    view: View, request: PodRequest, state: NodeState | None, only: Collection[tuple[str, str]] = ()
) -> int:
    """Return the same for one node, without the overhead of arrays. `only` names vendors and cards."""
    if not (state and state.node) or fixed_causes(view, request).codes[state.row]:
        return NEVER
    total = 0
    for resource, amount in request.resources.items():
        size = columns.allocatable(view, state.node, resource)
        if size < amount:
            return NEVER
        if (lacking := amount - size + state.next.get(resource, 0)) > 0:
            total += ceil(min(lacking / max(1, amount), _WHOLE) * _WHOLE)
    for ask in request.devices:
        vendor, count = ask.vendor.name, ask.share.count
        gaps = [
            _gap(state.load(card, Plane.NEXT), ask.share, request.card_policy.unused_only)
            for card in state.cards(vendor)
            if (not only or (vendor, card.id) in only) and not card_misfit(card, ask.card_filter)
        ]
        total += sum(sorted(gaps)[:count]) if count <= len(gaps) else NEVER
    if request.claims:
        to_free = int(supplies(view, request.claims, Plane.NEXT).to_free[state.row])
        total += to_free * _WHOLE if to_free < HOPELESS else NEVER
    return min(total, NEVER)


@lru_cache(maxsize=4096)  # Cards are often loaded alike.
def _gap(load: Load, share: Share, unused_only: bool) -> int:
    return int(_gaps(load, share, unused_only))


def _gaps(load: Load, share: Share, unused_only: bool) -> Ints:
    too_small, *taken = shortages(load, share, unused_only=unused_only)
    needed = needs(load, share)
    memory = load.used_memory_mib + needed.memory_mib - load.memory_mib
    cores = load.used_cores + needed.cores - load.cores
    gaps = np.maximum(
        memory * _WHOLE // np.maximum(load.memory_mib, 1), cores * _WHOLE // np.maximum(load.cores, 1)
    )
    # A card may also be kept from the pod by its mere number of tenants.
    gaps = np.where(reduce(or_, taken), np.maximum(gaps, np.maximum(load.used_slots, 1)), 0)
    return np.where(too_small, NEVER, gaps)
