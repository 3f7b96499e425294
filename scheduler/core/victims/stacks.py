"""The possible victims of every node, as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any, ClassVar, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from scheduler.core.victims.candidates import ANY_WEIGHT, LATEST, Candidate
from scheduler.core.victims.index import VictimIndex
from scheduler.core.victims.pdb import NO_BUDGET, Coverage
from scheduler.core.view.columns import Ints, Mask
from scheduler.core.view.node import NodeState
from scheduler.core.view.view import View

Array = NDArray[Any]

_NOBODY = np.array([LATEST, 0, LATEST, 1, NO_BUDGET, False, 0], np.uint32)
_ROWS_AT_ONCE = 512  # Bounds the memory that filling a table takes.
_ZEROS = repeat(0)


class Stacks(NamedTuple):
    """The candidates on each card or other part of a node, the least important first.

    Each array is indexed by depth, part and row, so that sums over a stack or a node add whole planes.
    """

    weight: Array
    start: Array
    since: Array
    span: Array  # On how many of the node's parts the pod is.
    budget: Array  # Its number in `Coverage`.
    in_gang: Array
    queue: Array
    amounts: Array  # With one more index in front, for the part's counters.


@dataclass(frozen=True)
class CounterLayout:
    """A node has one part, which is this counter."""

    counter: str

    counters: ClassVar = 1  # Of each part.
    dtype: ClassVar = np.int64
    # Amounts and deficits are cut off here, which only loosens a bound, so that no sum overflows.
    largest: ClassVar = 2**52 - 1

    def parts(self, state: NodeState) -> Sequence[tuple[str, ...]]:
        """Name the counters of each part."""
        return [(self.counter,)]

    def most_parts(self, view: View) -> int:
        return 1


@dataclass(frozen=True)
class CardLayout:
    """A node's parts are its cards of this vendor."""

    vendor: str

    counters: ClassVar = 3
    dtype: ClassVar = np.int32  # A search's time goes by the bytes that it reads.
    largest: ClassVar = 2**20 - 1

    def parts(self, state: NodeState) -> Sequence[tuple[str, ...]]:
        return [card.counters for card in state.cards(self.vendor)]

    def most_parts(self, view: View) -> int:
        return view.most_cards


Layout = CounterLayout | CardLayout


class _Table:
    def __init__(self, layout: Layout, top_weight: int) -> None:
        self._layout, self.top_weight = layout, top_weight
        self.pods: Array = _NOBODY.reshape(-1, 1, 1, 1).copy()
        self.amounts: Array = np.zeros((layout.counters, 1, 1, 1), layout.dtype)
        self.stamps: Ints = np.zeros(1, np.int64)
        self.has_gangs: Mask = np.zeros(1, bool)  # By row.

    def grow(self, *least: int) -> None:
        """Make room for this depth, and this many parts and rows."""
        old = self.pods.shape[1:]
        if (shape := tuple(map(max, old, least))) != old:
            kept = (slice(None), *map(slice, old))
            pods = np.broadcast_to(_NOBODY.reshape(-1, 1, 1, 1), (len(_NOBODY), *shape)).copy()
            amounts = np.zeros((len(self.amounts), *shape), self.amounts.dtype)
            pods[kept], amounts[kept] = self.pods, self.amounts
            self.pods, self.amounts = pods, amounts
            self.stamps = np.pad(self.stamps, (0, shape[2] - old[2]))
            self.has_gangs = np.pad(self.has_gangs, (0, shape[2] - old[2]))

    def fill(self, rows: Ints, entries: list[int]) -> None:
        """Each entry is a run of numbers: depth, part, row, the fields of `_NOBODY`, and the amounts."""
        self.pods[..., rows], self.amounts[..., rows] = _NOBODY.reshape(-1, 1, 1, 1), 0
        if entries:
            first_amount = 3 + len(_NOBODY)
            numbers = np.fromiter(entries, np.int64, len(entries))
            fields = numbers.reshape(-1, first_amount + self._layout.counters).T
            depth, part, row = fields[:3]
            self.grow(int(depth.max()) + 1, 0, 0)
            self.pods[:, depth, part, row] = fields[3:first_amount]
            self.amounts[:, depth, part, row] = np.minimum(fields[first_amount:], self._layout.largest)
        self.has_gangs[rows] = self.stacks().in_gang[..., rows].any(axis=(0, 1))

    def stacks(self) -> Stacks:
        return Stacks._make((*self.pods, self.amounts))


def stacks(view: View, layout: Layout, top_weight: int) -> Stacks:
    """Return at least the candidates up to that weight, and all that are in gangs."""
    index = view.index(VictimIndex)
    table, stamps = _table(view, layout, top_weight), index.stamps()
    stale = np.flatnonzero(table.stamps != stamps)
    states = [state for row in stale.tolist() if (state := view.rows[row])]
    listed = dict(zip(states, index.candidates_on(states, table.top_weight), strict=True))
    for start in range(0, len(stale), _ROWS_AT_ONCE):
        rows, entries = stale[start : start + _ROWS_AT_ONCE], list[int]()
        for row in rows.tolist():
            if state := view.rows[row]:
                entries += _entries(view, row, layout.parts(state), listed[state])
        table.fill(rows, entries)
    table.stamps = stamps.copy()
    return table.stacks()


def has_gangs(view: View, layout: Layout, top_weight: int) -> bool:
    """Say whether a gang's member is in any of the stacks. Mostly, the rows that have not changed tell."""
    table = _table(view, layout, top_weight)
    if not (table.has_gangs & (table.stamps == view.index(VictimIndex).stamps())).any():
        stacks(view, layout, top_weight)
    return bool(table.has_gangs.any())


def _table(view: View, layout: Layout, top_weight: int) -> _Table:
    """Most searches end in the lowest tier. The first that goes beyond has all other pods read."""
    table = view.cached(layout, lambda: _Table(layout, top_weight))
    table.grow(1, layout.most_parts(view), len(view.rows))
    if top_weight > table.top_weight:
        table.top_weight, table.stamps[:] = ANY_WEIGHT, 0
    return table


def _entries(view: View, row: int, parts: Sequence[tuple[str, ...]], pods: list[Candidate]) -> list[int]:
    part_of = {counter: part for part, counters in enumerate(parts) for counter in counters}
    depths, entries, coverage = [0] * len(parts), list[int](), view.index(Coverage)
    for weight, youth, _, _, since, amounts, budgets, in_gang, queue in pods:
        budget = coverage.number_of(budgets) if budgets else NO_BUDGET
        used = set(map(part_of.get, amounts))
        used.discard(None)
        for part in cast("set[int]", used):
            entries += (depths[part], part, row, weight, -youth, since, len(used), budget, in_gang, queue)
            entries += map(amounts.get, parts[part], _ZEROS)
            depths[part] += 1
    return entries
