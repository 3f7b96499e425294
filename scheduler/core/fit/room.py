"""How many pods of one kind each node could take. No more fit than is counted here, and often as many."""

import numpy as np

from scheduler.core.fit.arithmetic import needs, shortages
from scheduler.core.fit.dra.supply import Supplies, supplies
from scheduler.core.fit.filters import admitted
from scheduler.core.fit.screen import card_loads, card_misfits, free_amounts, most_shares
from scheduler.core.view import columns
from scheduler.core.view.columns import Ints
from scheduler.core.view.node import Load, Plane
from scheduler.core.view.request import DeviceRequest, PodRequest
from scheduler.core.view.view import View

_MOST_COPIES = 2**20  # Keeps sums over all nodes exact.


class Room:
    """The room that is free in one plane."""

    def __init__(self, view: View, plane: Plane) -> None:
        self.view, self.plane = view, plane

    def copies(self, request: PodRequest, rows: Ints) -> Ints:
        copies = np.where(admitted(self.view, request, rows), _MOST_COPIES, 0)
        for resource, amount in request.resources.items():
            if amount:
                copies = np.minimum(copies, self.free(resource, rows) // amount)
        for ask in request.devices:
            copies = np.minimum(copies, self._copies_on_cards(request, ask, rows))
        if request.claims:
            copies = np.minimum(
                copies, self.copies_by_devices(supplies(self.view, request.claims, self.plane))[rows]
            )
        if request.otherwise:
            copies = np.maximum(copies, self.copies(request.otherwise, rows))
        return np.maximum(copies, 0)

    def copies_by_devices(self, supply: Supplies) -> Ints:
        return supply.copies

    def copies_everywhere(self, request: PodRequest) -> Ints:
        """Return `copies` for all rows. The array is kept, and patched for the nodes that change."""
        view = self.view
        kept = view.cached(("copies", request, self.plane), _Kept)
        changed = view.any_changes.since(kept.clock) if len(kept.copies) == len(view.rows) else None
        if changed is None:
            kept.copies = self.copies(request, np.arange(len(view.rows)))
        elif changed:
            rows = np.fromiter(changed, np.int64, len(changed))
            kept.copies[rows] = self.copies(request, rows)
        kept.clock = view.any_changes.clock
        return kept.copies

    def free(self, resource: str, rows: Ints) -> Ints:
        return free_amounts(self.view, resource, self.plane)[rows]

    def load(self, ask: DeviceRequest, rows: Ints) -> Load:
        return card_loads(self.view, ask, self.plane, rows)

    def _copies_on_cards(self, request: PodRequest, ask: DeviceRequest, rows: Ints) -> Ints:
        load, unused_only = self.load(ask, rows), request.card_policy.unused_only
        short = shortages(load, ask.share, unused_only=unused_only)
        fitting = ~np.logical_or.reduce([*short, card_misfits(self.view, ask)[rows] != 0])
        needed = needs(load, ask.share, unused_only=unused_only)
        shares = np.asarray(load.slots - load.used_slots)
        for free, each in (
            (load.memory_mib - load.used_memory_mib, needed.memory_mib),
            (load.cores - load.used_cores, needed.cores),
        ):
            shares = np.where(each > 0, np.minimum(shares, free // np.maximum(each, 1)), shares)
        copies = (shares * fitting).sum(axis=1) // ask.at_once
        return np.where(most_shares(self.view, ask, rows, fitting) >= ask.at_once, copies, 0)


class EmptyRoom(Room):
    """The room that there would be without any pod."""

    def __init__(self, view: View) -> None:
        super().__init__(view, Plane.NEXT)

    def copies_everywhere(self, request: PodRequest) -> Ints:
        return self.copies(request, np.arange(len(self.view.rows)))

    def copies_by_devices(self, supply: Supplies) -> Ints:
        return supply.copies_if_empty

    def free(self, resource: str, rows: Ints) -> Ints:
        return columns.allocatables(self.view, resource)[rows]

    def load(self, ask: DeviceRequest, rows: Ints) -> Load:
        load = super().load(ask, rows)
        none = load.used_slots * 0
        return load._replace(used_memory_mib=none, used_cores=none, used_slots=none)


class _Kept:
    def __init__(self) -> None:
        self.copies: Ints = np.zeros(0, np.int64)
        self.clock = 0
