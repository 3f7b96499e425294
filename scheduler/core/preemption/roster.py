"""The possible victims of every node, as lists and as arrays."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from scheduler.core.columns import Ints
from scheduler.core.nodes import NodeState
from scheduler.core.preemption.victims import LATEST, Candidate, candidate_of
from scheduler.core.view import Index, View
from schemas.fact import Fact
from schemas.node import Node
from schemas.pod import Pod
from schemas.seat import Seat, Stage


class Roster(Index):
    """Only notes what changed. The lists and arrays are brought up to date when a search reads them."""

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.priorities: Counter[int] = Counter()  # Of all pods, so a bound on those of the candidates.
        self.terminating: set[str] = set()
        self._sharers: dict[str, set[str]] = {}
        self._candidates: dict[str, list[Candidate]] = {}
        self._stamps: Ints = np.zeros(0, np.int64)
        self._changed: set[str] = set()

    def fact_changed(self, old: Fact | None, new: Fact | None) -> None:
        for fact, step in ((old, -1), (new, 1)):
            if isinstance(fact, Pod):
                self.priorities[fact.priority] += step
                if not self.priorities[fact.priority]:
                    del self.priorities[fact.priority]
                if seat := self.view.seats.get(fact.key):
                    self._note(seat.node)
            elif isinstance(fact, Node):
                self._note(fact.name)

    def seat_changed(self, key: str, old: Seat | None, new: Seat | None) -> None:
        if old:
            self.terminating.discard(key)
            for counter in old.shared:
                self._sharers[counter].discard(key)
                if not self._sharers[counter]:
                    del self._sharers[counter]
        if new:
            if new.stage is Stage.TERMINATING:
                self.terminating.add(key)
            for counter in new.shared:
                self._sharers.setdefault(counter, set()).add(key)
        for seat in (old, new):
            if seat:
                self._note(seat.node)
                for victim in filter(None, map(self.view.seats.get, seat.victims)):
                    self._note(victim.node)

    def candidates(self, state: NodeState) -> list[Candidate]:
        if state.name not in self._candidates:
            self._candidates[state.name] = self._listed(state.seats)
        return self._candidates[state.name]

    def sharers(self, counters: Iterable[str]) -> list[Candidate]:
        """Return the candidates, on any node, that add to one of these counters that span nodes."""
        return self._listed({key for counter in counters for key in self._sharers.get(counter, ())})

    def stamps(self) -> Ints:
        """Return a number for each row, which rises when its candidates may have changed."""
        if grown := len(self.view.rows) - len(self._stamps):
            self._stamps = np.concatenate([self._stamps, np.zeros(grown, np.int64)])
        self._stamps[[self.view.nodes[name].row for name in self._changed]] += 1
        self._changed.clear()
        return self._stamps

    def _note(self, node: str) -> None:
        self._candidates.pop(node, None)
        if node in self.view.nodes:
            self._changed.add(node)
        else:
            self._changed.discard(node)

    def _listed(self, keys: Iterable[str]) -> list[Candidate]:
        return sorted(filter(None, (candidate_of(self.view, key) for key in keys)))


class Stacks(NamedTuple):
    """The candidates on each card or other part of a node, the least important first.

    Each array is indexed by depth, part and row, so that sums over a stack or a node add whole planes.
    """

    weight: Ints
    start: Ints
    since: Ints
    span: Ints  # On how many of the node's parts the pod is.
    amounts: Ints  # With one more index in front, for the part's counters.


Parts = Callable[[NodeState], Sequence[tuple[str, ...]]]


class _Table:
    def __init__(self, counters: int) -> None:
        self.blank = np.array([LATEST, 0, LATEST, 1, *[0] * counters]).reshape(-1, 1, 1, 1)
        self.array: Ints = self.blank.copy()
        self.stamps: Ints = np.zeros(1, np.int64)

    def grow(self, depth: int, parts: int, rows: int) -> None:
        old = self.array
        shape = tuple(map(max, old.shape, (0, depth, parts, rows)))
        if shape != old.shape:
            self.array = np.broadcast_to(self.blank, shape).copy()
            self.array[:, : old.shape[1], : old.shape[2], : old.shape[3]] = old
            self.stamps = np.concatenate([self.stamps, np.zeros(shape[3] - old.shape[3], np.int64)])


def stacks(view: View, key: Hashable, parts: Parts, *, counters: int = 1, width: int = 1) -> Stacks:
    """`parts` names the counters of each part of a node: at most `width` parts, of `counters` each."""
    roster = view.index(Roster)
    table, stamps = view.cached(("stacks", key), lambda: _Table(counters)), roster.stamps()
    table.grow(1, width, len(stamps))
    for row in np.flatnonzero(table.stamps != stamps).tolist():
        table.array[..., row] = table.blank[..., 0]
        state = view.rows[row]
        if state and (entries := _entries(roster.candidates(state), parts(state))):
            depth, part, *fields = np.array(entries).T
            table.grow(int(depth.max()) + 1, width, len(stamps))
            table.array[:, depth, part, row] = fields
    table.stamps = stamps.copy()
    weight, start, since, span = table.array[:4]
    return Stacks(weight, start, since, span, table.array[4:])


def _entries(candidates: Sequence[Candidate], parts: Sequence[tuple[str, ...]]) -> list[tuple[int, ...]]:
    part_of = {counter: part for part, counters in enumerate(parts) for counter in counters}
    depths, entries = [0] * len(parts), []
    for weight, youth, _, _, since, amounts in candidates:
        used = {part_of[counter] for counter in amounts if counter in part_of}
        for part in used:
            taken = [amounts.get(counter, 0) for counter in parts[part]]
            entries.append((depths[part], part, weight, -youth, since, len(used), *taken))
            depths[part] += 1
    return entries
