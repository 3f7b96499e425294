"""What evictions would have to free for a pod, on all nodes at once."""

from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

import numpy as np

from scheduler.core.fit.arithmetic import deficits as card_deficits
from scheduler.core.fit.dra.supply import HOPELESS, supplies
from scheduler.core.fit.screen import card_misfits, most_shares
from scheduler.core.victims.stacks import Array, CardLayout, CounterLayout, Layout
from scheduler.core.view import columns, counters
from scheduler.core.view.columns import ALL_ROWS, Ints, Mask
from scheduler.core.view.node import Load, Plane
from scheduler.core.view.request import DeviceRequest, PodRequest
from scheduler.core.view.view import View


class Need(NamedTuple):
    """`count` of a node's parts must each be rid of their deficits. Arrays are indexed by part and row."""

    layout: Layout
    deficits: Sequence[Array]
    usable: Mask
    count_by_row: Ints

    def is_met(self) -> Mask:
        met: Mask = (self.usable & ~any_lack(self.deficits)).sum(axis=0) >= self.count_by_row
        return met


class Lacks(NamedTuple):
    needs: list[Need]  # What the pod lacks on any of the rows.
    large_enough: Mask  # The rows that would take it if they were empty.


def lacks_of(view: View, request: PodRequest, rows: Mask) -> Lacks:
    needs, large, one = [], rows.copy(), np.ones(len(rows), np.int64)
    for counter, amount in request.of_node():
        deficit = columns.usage(view, counter, Plane.NEXT).copy()
        if amount is not None:
            spare = columns.allocatables(view, counter) - amount
            large &= spare >= 0
            deficit -= spare
        if (large & (deficit > 0)).any():
            needs.append(Need(CounterLayout(counter), [deficit[None]], large[None], one))
    for ask in request.devices:
        need = _card_need(view, request, ask)
        needs.append(need)
        large &= need.usable.sum(axis=0) >= need.count_by_row
    if request.claims:
        to_free = supplies(view, request.claims, Plane.NEXT).to_free
        large &= to_free < HOPELESS
        if to_free[large].any():
            needs.append(Need(CounterLayout(counters.DEVICES), [to_free[None].copy()], large[None], one))
    return Lacks(needs, large)


def any_lack(lacking: Sequence[Array]) -> Mask:
    lacks: Mask = reduce(or_, [lack > 0 for lack in lacking], np.zeros((), bool))
    return lacks


def pooled_rows(view: View, vendor: str) -> Ints:
    return columns.column(
        view, ("pools", vendor), view.node_changes, lambda s, _: any(c.anonymous for c in s.cards(vendor))
    )


def _card_need(view: View, request: PodRequest, ask: DeviceRequest) -> Need:
    layout = CardLayout(ask.vendor.name)
    load = Load._make(map(np.transpose, columns.loads(view, layout.vendor, Plane.NEXT, ALL_ROWS)))
    deficits: Sequence[Ints] = card_deficits(load, ask.share, unused_only=request.card_policy.unused_only)
    usable: Mask = card_misfits(view, ask).T == 0
    for deficit, used in zip(deficits, (load.used_memory_mib, load.used_cores, load.used_slots), strict=True):
        usable &= deficit <= used
    # In a pool a pod is not known to be on any one card, and the count resource says what is lacking.
    pools = pooled_rows(view, layout.vendor)
    if pools.any():
        deficits = tuple(deficit * (1 - pools) for deficit in deficits)
    each = np.maximum(1, most_shares(view, ask, ALL_ROWS, np.ones((len(view.rows), 1), bool)))
    clipped = [deficit.clip(0, layout.largest).astype(layout.dtype) for deficit in deficits]
    return Need(layout, clipped, usable, -(-ask.share.count // each))
