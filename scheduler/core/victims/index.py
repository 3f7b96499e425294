"""The possible victims of every node."""

from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from scheduler.core.queues.accounts import accounts_of
from scheduler.core.victims.candidates import ANY_WEIGHT, Candidate, CandidateReader
from scheduler.core.victims.overview import VictimOverview
from scheduler.core.victims.pdb import alters_coverage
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

_MOST_OUTDATED = 32  # Pods of one node, beyond which all are read again.
_is_in_gang = attrgetter("in_gang")


class _Listed(NamedTuple):
    top_weight: int
    candidates: list[Candidate]
    outdated: frozenset[str] = frozenset()  # The keys of the pods that have changed since.


class VictimIndex(Index):
    """Only notes what changed. The lists and arrays are brought up to date when a search reads them."""

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self._precedences = view.index(VictimOverview).precedences
        self._candidates: dict[str, _Listed] = {}
        self._unread: set[str] = set()  # The nodes whose list is missing or outdated.
        self._with_gangs: set[str] = set()  # Of the other nodes.
        self._stamps: Ints = np.zeros(0, np.int64)
        self._stamped: dict[str, int] = {}  # Each node's row, which the view forgets when the node goes.
        self._changed: set[str] = set()
        self._rebudgeted: set[str] = set()  # Namespaces.
        self._queues_edition = 0

    def take_in(self) -> None:
        self._changed, self._unread = set(self.view.nodes), set(self.view.nodes)

    def fact_changed(self, old: Fact | None, new: Fact | None) -> None:
        for fact in (old, new):
            if isinstance(fact, Pod):
                if seat := self.view.seats.get(fact.key):
                    self._note_pod(seat.node, fact.key)
            elif isinstance(fact, Node):
                self._note(fact.name)
            elif isinstance(fact, Budget) and alters_coverage(old, new):
                self._rebudgeted.add(fact.namespace)

    def seat_changed(self, key: str, old: Seat | None, new: Seat | None) -> None:
        for seat in (old, new):
            if seat:
                self._note_pod(seat.node, key)
                for victim in seat.victims:
                    if place := self.view.seats.get(victim):
                        self._note_pod(place.node, victim)

    def devices_changed(self, node: str) -> None:
        self._note(node)

    def candidates(self, state: NodeState, top_weight: int = ANY_WEIGHT) -> list[Candidate]:
        """Return at least those up to that weight, and all that are in gangs."""
        return self.candidates_on([state], top_weight)[0]

    def candidates_on(self, states: Sequence[NodeState], top_weight: int) -> list[list[Candidate]]:
        self._catch_up()
        listed = self._candidates
        unlisted = [s for s in states if s.name not in listed or listed[s.name].top_weight < top_weight]
        if 2 * len(unlisted) > len(self.view.nodes):
            by_node = CandidateReader(self.view).by_node(top_weight)
            for state in unlisted:
                self._list(state, top_weight, by_node[state.name])
        elif unlisted:
            reader = CandidateReader(self.view)
            for state in unlisted:
                self._list(state, top_weight, reader.among(state.seats, top_weight))
        if outdated := [state for state in states if listed[state.name].outdated]:
            reader = CandidateReader(self.view)
            for state in outdated:
                weight, old, keys = listed[state.name]
                read = reader.among(state.seats.keys() & keys, weight)
                self._list(state, weight, sorted([each for each in old if each.key not in keys] + read))
        return [listed[state.name].candidates for state in states]

    def has_gangs(self, top_weight: int) -> bool:
        """Say whether any candidate is in a gang. Unread nodes are read for it, up to that weight."""
        self._catch_up()
        if not self._with_gangs and self._unread:
            self.candidates_on([self.view.nodes[name] for name in drained(self._unread)], top_weight)
        return bool(self._with_gangs)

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
        if self._changed:
            rows = {name: self.view.nodes[name].row for name in self._changed}
            self._stamps[list(rows.values())] += 1
            self._stamped |= rows
            self._changed.clear()
        return self._stamps

    def _list(self, state: NodeState, top_weight: int, candidates: list[Candidate]) -> None:
        self._candidates[state.name] = _Listed(top_weight, candidates)
        self._unread.discard(state.name)
        if any(map(_is_in_gang, candidates)):
            self._with_gangs.add(state.name)

    def _note_pod(self, node: str, key: str) -> None:
        listed = self._candidates.get(node)
        if listed and key in listed.outdated and node in self._changed and node in self.view.nodes:
            return
        self._note(node)
        if listed and len(listed.outdated) < _MOST_OUTDATED and node in self.view.nodes:
            self._candidates[node] = _Listed(listed.top_weight, listed.candidates, listed.outdated | {key})

    def _note(self, node: str) -> None:
        self._candidates.pop(node, None)
        self._with_gangs.discard(node)
        if node in self.view.nodes:
            self._changed.add(node)
            self._unread.add(node)
        else:
            self._changed.discard(node)
            self._unread.discard(node)
            if node in self._stamped:
                self._stamps[self._stamped.pop(node)] += 1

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
