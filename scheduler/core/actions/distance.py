"""How far nodes are from having room for a pod, in thousandths of a card or of a request."""

from collections.abc import Collection, Iterable
from functools import reduce

import numpy as np

from scheduler.core.fit.arithmetic import needs, shortages
from scheduler.core.fit.dra.supply import HOPELESS, supplies
from scheduler.core.fit.dra.usage import are_free
from scheduler.core.fit.filters import admitted
from scheduler.core.fit.screen import card_loads, card_misfits, free_amounts
from scheduler.core.view import columns
from scheduler.core.view.columns import Ints, Mask
from scheduler.core.view.node import NodeState, Plane
from scheduler.core.view.request import DeviceRequest, PodRequest
from scheduler.core.view.view import View
from schemas.seat import Seat, Stage, plugin_grants

NEVER = 2**30
_WHOLE = 1000


class Nearest:
    """Finds the node that is nearest to fitting one request, while the draft changes."""

    def __init__(self, view: View, request: PodRequest) -> None:
        self._view, self._request = view, request
        self._distances = _distances(view, request, np.arange(len(view.rows)))
        self._ruled_out = np.zeros(len(view.rows), np.bool_)
        self._clock = view.any_changes.clock

    def node(self, nearer_than: int, barred: Iterable[Mask]) -> NodeState | None:
        view = self._view
        changed = view.any_changes.since(self._clock)
        rows = np.arange(len(view.rows)) if changed is None else np.fromiter(changed, np.int64, len(changed))
        if len(rows):
            self._distances[rows], self._clock = _distances(view, self._request, rows), view.any_changes.clock
        distances = np.where(reduce(np.logical_or, barred, self._ruled_out), NEVER, self._distances)
        # Pods end and holds do not, so of two nodes that are as far, the one without holds is better.
        held = columns.column(
            view, "has holds", view.any_changes, lambda s, _: any(_is_hold(each) for each in s.seats.values())
        )
        row = int((distances << 21 | held << 20 | columns.name_order(view)).argmin())
        return view.rows[row] if distances[row] < nearer_than else None

    def rule_out(self, state: NodeState) -> None:
        self._ruled_out[state.row] = True


def distance_of(view: View, request: PodRequest, hold: Seat) -> int:
    """Return how far the very cards of a lifted hold are from fitting the pod."""
    if hold.node not in view.nodes:
        return NEVER
    state, held = view.nodes[hold.node], {(grant.vendor, grant.card) for grant in plugin_grants(hold.grants)}
    places = {
        (vendor, place)
        for vendor in state.devices
        for place, card in enumerate(state.cards(vendor))
        if (vendor, card.id) in held
    }
    if len(places) < len(held):
        return NEVER
    if hold.claims and request.otherwise and not all(use.uid for use in hold.claims):
        request = request.otherwise
    distance = int(_distances(view, request, np.array([state.row]), places)[0])
    # Other devices of the node may be free, and the hold should then move to those.
    return distance if distance == NEVER or are_free(view, state, hold, Plane.NEXT) else distance + 1


def _is_hold(seat: Seat) -> bool:
    return seat.stage is Stage.HELD


def _distances(view: View, request: PodRequest, rows: Ints, only: Collection[tuple[str, int]] = ()) -> Ints:
    total = np.where(admitted(view, request, rows), 0, NEVER)
    for resource, amount in request.resources.items():
        lacking = amount - free_amounts(view, resource, Plane.NEXT)[rows]
        total += np.ceil(np.clip(lacking / max(1, amount), 0, _WHOLE) * _WHOLE).astype(np.int64)
        total[columns.allocatables(view, resource)[rows] < amount] = NEVER
    for ask in request.devices:
        gaps = _card_gaps(view, request, ask, rows)
        if only:
            gaps[:, [(ask.vendor.name, place) not in only for place in range(gaps.shape[1])]] = NEVER
        enough = ask.share.count <= gaps.shape[1]
        total += np.sort(gaps, axis=1)[:, : ask.share.count].sum(axis=1) if enough else NEVER
    if request.claims:
        to_free = supplies(view, request.claims, Plane.NEXT).to_free[rows]
        total += np.where(to_free < HOPELESS, to_free * _WHOLE, NEVER)
    return np.minimum(total, NEVER)


def _card_gaps(view: View, request: PodRequest, ask: DeviceRequest, rows: Ints) -> Ints:
    load, share = card_loads(view, ask, Plane.NEXT, rows), ask.share
    too_small, *taken = shortages(load, share, unused_only=request.card_policy.unused_only)
    needed = needs(load, share)
    memory = load.used_memory_mib + needed.memory_mib - load.memory_mib
    cores = load.used_cores + needed.cores - load.cores
    gaps = np.maximum(
        memory * _WHOLE // np.maximum(load.memory_mib, 1), cores * _WHOLE // np.maximum(load.cores, 1)
    )
    # A card may also be kept from the pod by its mere number of tenants.
    gaps = np.where(reduce(np.logical_or, taken), np.maximum(gaps, np.maximum(load.used_slots, 1)), 0)
    return np.where(too_small | (card_misfits(view, ask)[rows] != 0), NEVER, gaps)
