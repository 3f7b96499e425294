"""Lacks and bounds that last from one search to the next. Between two members of a gang, one node changes."""

from collections.abc import Hashable
from typing import NamedTuple, Self, TypeVar

import numpy as np

from scheduler.core.fit.filters import fixed_causes
from scheduler.core.victims.bounds import Bounds, Counted, LeastHarms
from scheduler.core.victims.index import VictimIndex
from scheduler.core.victims.lacks import Lacks, lacks_of
from scheduler.core.victims.node_bound import NodeNeed, least_harm, node_needs
from scheduler.core.view.columns import Ints, Mask
from scheduler.core.view.request import PodRequest
from scheduler.core.view.view import View

_K = TypeVar("_K")
_V = TypeVar("_V")

_MOST_REQUESTS, _MOST_BOUNDS = 8, 32


class KeptLacks:
    """What one request lacks on the nodes that admit it."""

    def __init__(self, view: View, request: PodRequest) -> None:
        self.view, self.request = view, request
        self.large_enough: Mask = np.zeros(0, bool)
        self.needs_nobody: Mask = np.zeros(0, bool)
        self._clock = 0
        self._arrays: Lacks | None = None
        self._of_rows: dict[int, list[NodeNeed] | None] = {}

    @classmethod
    def of(cls, view: View, request: PodRequest) -> Self:
        """Its answers hold until the view changes."""
        kept = view.cached("kept lacks", dict[PodRequest, Self])
        lacks = kept.pop(request, None) or cls(view, request)
        _keep(kept, request, lacks, _MOST_REQUESTS)
        lacks._catch_up()
        return lacks

    def everywhere(self) -> Lacks:
        if self._arrays is None:
            self._arrays = lacks_of(self.view, self.request, fixed_causes(self.view, self.request).codes == 0)
        return self._arrays

    def on_row(self, row: int) -> list[NodeNeed] | None:
        if row not in self._of_rows:
            self._of_rows[row] = node_needs(self.view, self.request, row)
        return self._of_rows[row]

    def _catch_up(self) -> None:
        view = self.view
        changed = view.any_changes.since(self._clock) if len(self.large_enough) == len(view.rows) else None
        if changed is None or changed:
            self._clock, self._arrays, self._of_rows = view.any_changes.clock, None, {}
        if changed is not None and _are_few(view, len(changed)):
            for row in changed:
                needs = self.on_row(row)
                self.large_enough[row], self.needs_nobody[row] = needs is not None, needs == []
            return
        lacks = self.everywhere()
        self.large_enough, self.needs_nobody = lacks.large_enough.copy(), lacks.large_enough.copy()
        for need in lacks.needs:
            self.needs_nobody &= need.is_met()


class _Kept(NamedTuple):
    clock: int
    stamps: Ints
    harms: LeastHarms


def least_harms(lacks: KeptLacks, counted: Counted, lowest_weight: int) -> LeastHarms:
    """Work out only the rows that have changed since the last time that this was asked."""
    view = lacks.view
    kept = view.cached("kept bounds", dict[Hashable, _Kept])
    stamps = view.index(VictimIndex).stamps().copy()
    key = (lacks.request, len(stamps), lowest_weight, _identity(counted))
    earlier = kept.pop(key, None)
    rows = view.any_changes.since(earlier.clock) if earlier else None
    if earlier and rows is not None:
        rows.update((earlier.stamps != stamps).nonzero()[0].tolist())
    if earlier and rows is not None and _are_few(view, len(rows)):
        harms = _patched(earlier.harms, rows, lacks, counted, lowest_weight) if rows else earlier.harms
    else:
        harms = Bounds(view, *lacks.everywhere(), counted).least_harms(lowest_weight)
    _keep(kept, key, _Kept(view.any_changes.clock, stamps, harms), _MOST_BOUNDS)
    return harms


def _patched(old: LeastHarms, rows: set[int], lacks: KeptLacks, counted: Counted, lowest: int) -> LeastHarms:
    harms = LeastHarms._make([array.copy() for array in old])  # An earlier search may still read them.
    for row in rows:
        state, needs = lacks.view.rows[row], lacks.on_row(row)
        harm = least_harm(lacks.view, state, needs, counted, lowest) if state and needs is not None else None
        harms.possible[row] = harm is not None
        if harm:
            _, harms.total_weight[row], harms.victims[row], harms.youth[row] = harm
    return harms


def _are_few(view: View, rows: int) -> bool:
    """Say whether they are quicker done one by one than all rows at once."""
    return rows <= 4 + len(view.rows) // 128


def _identity(counted: Counted) -> Hashable:
    masks = (counted.tier.runtimes, counted.spent_budgets)
    contents = [None if mask is None else mask.tobytes() for mask in masks]
    return counted.tier.top_weight, int(counted.now), counted.gangs, *contents


def _keep(kept: dict[_K, _V], key: _K, value: _V, most: int) -> None:
    if len(kept) == most:
        del kept[next(iter(kept))]
    kept[key] = value
