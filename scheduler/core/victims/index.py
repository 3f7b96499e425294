"""The possible victims of every node, as lists and as arrays."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import repeat
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from scheduler.core.queues.accounts import accounts_of
from scheduler.core.victims.candidates import LATEST, Candidate, CandidateReader
from scheduler.core.victims.overview import VictimOverview
from scheduler.core.victims.pdb import NO_BUDGET, Coverage, alters_coverage
from scheduler.core.view.columns import Ints
from scheduler.core.view.indexes import Grouped, drained
from scheduler.core.view.node import NodeState
from scheduler.core.view.signals import QUEUE_ROOM
from scheduler.core.view.view import Index, View
from schemas.budget import Budget
from schemas.fact import Fact
from schemas.node import Node
from schemas.pod import Pod
from schemas.seat import Seat

Array = NDArray[Any]

_NOBODY = np.array([LATEST, 0, LATEST, 1, NO_BUDGET, False, 0], np.uint32)
_ROWS_AT_ONCE = 512  # Bounds the memory that filling a table takes.
_ZEROS = repeat(0)


class VictimIndex(Index):
    """Only notes what changed. The lists and arrays are brought up to date when a search reads them."""

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self._precedences = view.index(VictimOverview).precedences
        self._candidates: dict[str, list[Candidate]] = {}
        self._stamps: Ints = np.zeros(0, np.int64)
        self._changed: set[str] = set()
        self._rebudgeted: set[str] = set()  # Namespaces.
        self._queues_edition = 0

    def take_in(self) -> None:
        self._changed = set(self.view.nodes)

    def fact_changed(self, old: Fact | None, new: Fact | None) -> None:
        for fact in (old, new):
            if isinstance(fact, Pod):
                if seat := self.view.seats.get(fact.key):
                    self._note(seat.node)
            elif isinstance(fact, Node):
                self._note(fact.name)
            elif isinstance(fact, Budget) and alters_coverage(old, new):
                self._rebudgeted.add(fact.namespace)

    def seat_changed(self, key: str, old: Seat | None, new: Seat | None) -> None:
        for seat in (old, new):
            if seat:
                self._note(seat.node)
                for victim in filter(None, map(self.view.seats.get, seat.victims)) if seat.victims else ():
                    self._note(victim.node)

    def devices_changed(self, node: str) -> None:
        self._note(node)

    def candidates(self, state: NodeState) -> list[Candidate]:
        return self.candidates_on([state])[0]

    def candidates_on(self, states: Sequence[NodeState]) -> list[list[Candidate]]:
        self._catch_up()
        if unlisted := [state for state in states if state.name not in self._candidates]:
            reader = CandidateReader(self.view)
            self._candidates.update({state.name: reader.among(state.seats) for state in unlisted})
        return [self._candidates[state.name] for state in states]

    def sharers(self, names: Iterable[str]) -> list[Candidate]:
        """Return the candidates, on any node, that add to these counters or take room in these queues."""
        keys, accounts = set[str](), accounts_of(self.view)
        for name in names:
            keys.update(self.view.index(_Sharers).keys.of(name))
            if accounts and name.startswith(QUEUE_ROOM):
                tree = accounts.tree
                keys.update(accounts.seated_below(tree.queues.get(name.removeprefix(QUEUE_ROOM), tree.root)))
        return CandidateReader(self.view).among(keys)

    def stamps(self) -> Ints:
        """Return a number for each row, which rises when its candidates may have changed."""
        self._catch_up()
        if grown := len(self.view.rows) - len(self._stamps):
            self._stamps = np.pad(self._stamps, (0, grown))
        self._stamps[[self.view.nodes[name].row for name in self._changed]] += 1
        self._changed.clear()
        return self._stamps

    def _note(self, node: str) -> None:
        self._candidates.pop(node, None)
        if node in self.view.nodes:
            self._changed.add(node)
        else:
            self._changed.discard(node)

    def _catch_up(self) -> None:
        for node in self._precedences.take_stale_nodes():
            self._note(node)
        self._follow_queues()
        if self._rebudgeted:
            for key, seat in self.view.seats.items():
                if (pod := self.view.pods.get(key)) and pod.namespace in self._rebudgeted:
                    self._note(seat.node)
            self._rebudgeted.clear()

    def _follow_queues(self) -> None:
        view, accounts = self.view, accounts_of(self.view)
        edition = accounts.editions if accounts else 0
        if edition != self._queues_edition:
            self._queues_edition = edition
            for node in view.nodes:
                self._note(node)
        for key in drained(accounts.moved) if accounts else ():
            if seat := view.seats.get(key):
                self._note(seat.node)


class _Sharers(Index):
    """The seats that add to each counter that spans nodes."""

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.keys = Grouped[str, bool]()

    def seat_changed(self, key: str, old: Seat | None, new: Seat | None) -> None:
        for counter in old.shared if old else ():
            self.keys.put(counter, key, None)
        for counter in new.shared if new else ():
            self.keys.put(counter, key, True)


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
    key: Hashable  # Names what the parts are.

    def of_rows(self, rows: Ints) -> "Stacks":
        return Stacks._make([*(array.take(rows, axis=-1) for array in self[:-1]), self.key])


class Layout(NamedTuple):
    parts: Callable[[NodeState], Sequence[tuple[str, ...]]]  # Names the counters of each part of a node.
    width: int  # The most parts of any node.
    counters: int  # Of each part.
    dtype: type[np.signedinteger[Any]]  # A search's time goes by the bytes that it reads.

    @property
    def largest(self) -> int:
        """Amounts and deficits are cut off here, which only loosens a bound, so that no sum overflows."""
        return int(np.iinfo(self.dtype).max) >> 11


class _Table:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self.pods: Array = _NOBODY.reshape(-1, 1, 1, 1).copy()
        self.amounts: Array = np.zeros((layout.counters, 1, 1, 1), layout.dtype)
        self.stamps: Ints = np.zeros(1, np.int64)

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

    def fill(self, rows: Ints, entries: list[int]) -> None:
        """Each entry is a run of numbers: depth, part, row, the fields of `_NOBODY`, and the amounts."""
        self.pods[..., rows], self.amounts[..., rows] = _NOBODY.reshape(-1, 1, 1, 1), 0
        if entries:
            first_amount = 3 + len(_NOBODY)
            fields = np.array(entries, np.int64).reshape(-1, first_amount + self._layout.counters).T
            depth, part, row = fields[:3]
            self.grow(int(depth.max()) + 1, 0, 0)
            self.pods[:, depth, part, row] = fields[3:first_amount]
            self.amounts[:, depth, part, row] = np.minimum(fields[first_amount:], self._layout.largest)


def stacks(view: View, key: Hashable, layout: Layout) -> Stacks:
    index = view.index(VictimIndex)
    table, stamps = view.cached(("stacks", key), lambda: _Table(layout)), index.stamps()
    table.grow(1, layout.width, len(stamps))
    stale = np.flatnonzero(table.stamps != stamps)
    for start in range(0, len(stale), _ROWS_AT_ONCE):
        rows = stale[start : start + _ROWS_AT_ONCE]
        states = [state for row in rows.tolist() if (state := view.rows[row])]
        entries: list[int] = []
        for state, candidates in zip(states, index.candidates_on(states), strict=True):
            entries += _entries(view, state.row, layout.parts(state), candidates)
        table.fill(rows, entries)
    table.stamps = stamps.copy()
    return Stacks._make((*table.pods, table.amounts, key))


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
