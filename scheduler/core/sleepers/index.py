"""Follows the sleeping shapes and the nodes that changed, and names the shapes that are worth an attempt."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from scheduler.core.actions.collect import may_collect
from scheduler.core.constraints.pods.index import TermIndex
from scheduler.core.pending import rank_of, standing_in
from scheduler.core.placement.seats import freed_signals
from scheduler.core.reasons import Wait
from scheduler.core.sleepers.probes import Entry, Numbers, ProbeTable
from scheduler.core.sleepers.smallest import SmallestRequests
from scheduler.core.trees.tree import TREE_SIGNALS
from scheduler.core.view import signals
from scheduler.core.view.columns import Ints, Mask
from scheduler.core.view.node import NodeState
from scheduler.core.view.view import Index, View
from schemas.decisions import Screen, Verdict
from schemas.errors import InputError
from schemas.fact import Fact
from schemas.gangs.membership import is_gang_shape
from schemas.node import Node
from schemas.pod import Pod
from schemas.seat import Seat

_MOST_PROBES = 8  # A unit with more kinds of request is woken by every release.
_FEW = 64
_SCREENED = frozenset({signals.ANY_NODE, signals.ROOM, signals.CARD_ROOM, signals.HOLD_ENDED})

# For each of those signals, the position from which a verdict takes the last one into account.
_Changes = dict[str, int]


def screened(view: View, wait: Wait) -> tuple[frozenset[str], Screen | None]:
    """Split what wakes a shape into the signals that are left to the ledger, and what workers look for."""
    wakes, beyond_ledger = wait.wakes, {signals.ANY_ROOM, signals.HOLD_ENDED}
    if not 0 < len(wait.probes) <= _MOST_PROBES or signals.ANY_ROOM in wakes or wakes.isdisjoint(_SCREENED):
        return wakes if wakes.isdisjoint(beyond_ledger) else wakes - beyond_ledger | {signals.ROOM}, None
    pods = [view.pods[probe.pod] for probe in wait.probes]
    screen = Screen(
        probes=tuple(sorted(wait.probes, key=lambda probe: probe.pod)),
        rank=wait.rank or min(rank_of(pod, view.policy) for pod in pods),
        signals=tuple(sorted(wakes & _SCREENED)),
        rest=wait.rest,
        queue=min((need.queue for need in wait.needs), default=""),
    )
    has_domains = wakes.issuperset(TREE_SIGNALS) or any(_depends_on_domains(view, pod) for pod in pods)
    return wakes - _SCREENED | ({signals.ANY_NODE} if has_domains else set()), screen


def _depends_on_domains(view: View, pod: Pod) -> bool:
    """Under a rule about domains, its own or a seated pod's, a change of one node can make another fit."""
    if pod.rules.spread or pod.rules.affinity or pod.rules.anti_affinity:
        return True
    return any(not term.weight for term in view.index(TermIndex).selecting(pod))


class Sleeper(NamedTuple):
    rank: str
    shape: str
    queue: str = ""


class SleeperIndex(Index):
    def __init__(self, view: View) -> None:
        super().__init__(view)
        self._changes: dict[str, _Changes] = {}  # By node, the latest last.
        self._anywhere: _Changes = {}
        self._taken = 0  # The position from which a verdict counts the last pod that got room.
        self._untested: set[str] = set()  # Nodes.
        self._oldest_new = math.inf  # The earliest position of the verdicts that came since the last test.
        self._clear()

    def _clear(self) -> None:
        self._table = ProbeTable(self.view)
        self._smallest = SmallestRequests(self.view, self._table)
        self._queues, self._shapes = Numbers(lambda each: each.screen.queue), Numbers(lambda each: each.shape)
        self._indices: dict[str, list[int]] = {}  # By shape. Other entries of the table are outdated.
        self._current: Mask = np.zeros(0, np.bool_)
        self._ranks: list[tuple[str, int]] = []  # Sorted, each with its index.
        self._by_rank: Ints = np.zeros(0, np.int64)  # Those indices.
        self._helped: dict[str, Mask] = {}  # node -> the entries that it may help
        self._helpers: Ints = np.zeros(0, np.int64)  # For each entry, how many nodes may help it.

    @property
    def has_news(self) -> bool:
        has_changed = self._untested or self._helped or self.is_freed_since(self._oldest_new)
        return bool(self._indices and has_changed)

    @property
    def is_empty(self) -> bool:
        return not self._indices

    def is_freed_since(self, position: float) -> bool:
        """Say whether room was freed, or a node has changed, after this position."""
        return max(self._anywhere.values(), default=0) > position

    def worth_trying(self, now: float, by_queue: bool = False) -> Iterator[Sleeper]:
        """Yield, by rank, the shapes that a node which changed since their last attempt may help.

        With `by_queue`, only the first two of each queue: one of them may be claimed.
        """
        if not self.has_news:
            return
        self._test_nodes()
        hopeful = self._in_turn(self._current & (self._helpers > 0))
        if not len(hopeful):
            self._helped, self._helpers = {}, np.zeros_like(self._helpers)
        hopeful = hopeful[
            self._table.column("rest", lambda entry: entry.screen.rest, np.float64)[hopeful] <= now
        ]
        for index in self._firsts_of_queues(hopeful) if by_queue else hopeful:
            entry = self._table.entries[index]
            yield Sleeper(entry.screen.rank, entry.shape, entry.screen.queue)

    def stalest(self) -> str | None:
        """Name the shape whose message is the oldest of those that may no longer be true."""
        if not self._indices:
            return None
        positions = self._positions()
        # A gang is told for how many members there is room, and that falls when others take some.
        gangs = self._table.column("gang", lambda entry: is_gang_shape(entry.shape), np.bool_)
        outdated = self._has_missed(self._anywhere) | (gangs & (positions < self._taken))
        stale = np.flatnonzero(self._current & outdated)
        return self._table.entries[stale[positions[stale].argmin()]].shape if len(stale) else None

    def fact_changed(self, old: Fact | None, new: Fact | None) -> None:
        node = new or old
        if isinstance(node, Node) and not (old and new and old.essence() == new.essence()):
            state = self.view.nodes.get(node.name)
            # With other labels or taints, its holds may no longer count against a pool's limit.
            has_holds = state is not None and any(seat.is_urgent for seat in state.seats.values())
            self._note(node.name, [signals.ANY_NODE, *([signals.HOLD_ENDED] if has_holds else [])])

    def seat_committed(self, old: Seat | None, new: Seat | None) -> None:
        if old and _frees_room(old, new):
            self._note(old.node, _SCREENED.intersection(freed_signals(old)))
        if old and old.is_urgent and not (new and (new.node, new.standing) == (old.node, old.standing)):
            self._note(old.node, [signals.HOLD_ENDED])
            self._retest_all()  # The limit counts the holds of other nodes too.
        if new:
            if new.in_now and not (old and old.in_now):
                self._taken = self.view.position + 1
            for victim in filter(None, map(self.view.seats.get, new.victims)):
                self._note(victim.node, _SCREENED.intersection(freed_signals(victim)))
            if new.is_urgent:
                self._retest_all()
            elif new.node in self._helped:
                self._untested.add(new.node)

    def devices_freed(self, node: str) -> None:
        self._note(node, [signals.ROOM, signals.CARD_ROOM])

    def verdict_changed(self, shape: str, new: Verdict | None) -> None:
        if outdated := self._indices.pop(shape, None):
            if signals.HOLD_ENDED in self._table.entries[outdated[0]].screen.signals:
                self._retest_all()  # Each node names only the first of these.
            self._current[outdated] = False
            if not self._indices or len(self._current) > 2 * np.count_nonzero(self._current) + _FEW:
                self._compact()
        if new and new.screen:
            self._add(shape, new.screen, new.position)

    def _firsts_of_queues(self, in_turn: Ints) -> Ints:
        queues = self._table.column("queue", self._queues)[in_turn]
        shapes = self._table.column("shape", self._shapes)[in_turn]
        firsts = np.unique(queues, return_index=True)[1]
        others = np.flatnonzero(~np.isin(shapes, shapes[firsts]))
        seconds = others[np.unique(queues[others], return_index=True)[1]]
        return in_turn[np.union1d(firsts, seconds)]

    def _in_turn(self, among: Mask) -> Ints:
        """Return the indices of these entries in the order in which they are served."""
        in_turn: Ints = self._by_rank[among[self._by_rank]]
        return in_turn

    def _note(self, node: str, given: Iterable[str]) -> None:
        # While an entry is followed, the view still has the position of the one before.
        latest = dict.fromkeys(given, self.view.position + 1)
        self._anywhere.update(latest)
        changes = self._changes.pop(node, {}) | latest
        if node in self.view.nodes:
            self._changes[node] = changes
        if self._indices:
            self._untested.add(node)

    def _retest_all(self) -> None:
        self._untested.update(self._helped)

    def _add(self, shape: str, screen: Screen, position: int) -> None:
        for probe in screen.probes:
            with suppress(KeyError, InputError):  # The pod has gone or changed, which wakes its shape anyway.
                request = self.view.request(self.view.pods[probe.pod])
                self._enter(Entry(shape, screen, position, probe, request))
        self._oldest_new = min(position, self._oldest_new)

    def _enter(self, entry: Entry) -> None:
        index = self._table.add(entry)
        self._indices.setdefault(entry.shape, []).append(index)
        place = bisect_left(self._ranks, (entry.screen.rank, index))
        self._ranks.insert(place, (entry.screen.rank, index))
        self._by_rank = np.insert(self._by_rank, place, index)
        self._current, self._helpers = np.append(self._current, True), np.append(self._helpers, 0)

    def _compact(self) -> None:
        entries = [self._table.entries[index] for indices in self._indices.values() for index in indices]
        self._untested = self._untested | self._helped.keys() if entries else set()
        self._clear()
        for entry in entries:
            self._enter(entry)

    def _test_nodes(self) -> None:
        for node, changes in reversed(self._changes.items()):
            if max(changes.values()) <= self._oldest_new:
                break
            self._untested.add(node)  # It changed while a shape was being decided.
        self._oldest_new = math.inf
        useless = self._useless(self._untested)
        while self._untested:
            node = self._untested.pop()
            if (before := self._helped.pop(node, None)) is not None:
                self._helpers[: len(before)] -= before
            state = self.view.nodes.get(node)
            if state and state.node and node in self._changes and node not in useless:
                helped = self._test(state, self._changes[node])
                if helped.any():
                    self._helped[node] = helped
                    self._helpers += helped

    def _useless(self, nodes: set[str]) -> set[str]:
        useless = self._smallest.ruled_out(nodes, self._current)
        if useless and (self._current & self._wants(signals.HOLD_ENDED)).any():
            # The end of a hold helps those units whether they fit or not.
            return {node for node in useless if signals.HOLD_ENDED not in self._changes.get(node, ())}
        return useless

    def _test(self, state: NodeState, changes: _Changes) -> Mask:
        concerned = self._current & self._has_missed(changes)
        if not concerned.any():
            return concerned
        helped = self._table.may_fit(state, concerned)
        if ended := changes.get(signals.HOLD_ENDED):
            wanting = concerned & self._has_missed({signals.HOLD_ENDED: ended})
            helped |= self._next_to_collect(wanting)
        return helped

    def _next_to_collect(self, wanting: Mask) -> Mask:
        """Return the first entry that the limit on holds no longer keeps out, if there is one."""
        allowed, by_rank = np.zeros_like(wanting), self._by_rank[wanting[self._by_rank]]
        # If the limit keeps out the first that could use some nodes, it keeps out all behind it.
        _, firsts = np.unique(self._table.pools()[by_rank], return_index=True)
        for tried, index in enumerate(by_rank[np.sort(firsts)]):
            entry = self._table.entries[index]
            if tried == _FEW or may_collect(self.view, [entry.request], standing_in(entry.screen.rank)):
                allowed[index] = True
                break
        return allowed

    def _has_missed(self, changes: _Changes) -> Mask:
        missed = np.zeros_like(self._current)
        for signal, position in changes.items():
            missed |= self._wants(signal) & (self._positions() < position)
        return missed

    def _positions(self) -> Ints:
        return self._table.column("position", lambda entry: entry.position)

    def _wants(self, signal: str) -> Mask:
        return self._table.column(signal, lambda entry: signal in entry.screen.signals, np.bool_)


def _frees_room(old: Seat, new: Seat | None) -> bool:
    if new is None or (new.node, new.amounts) != (old.node, old.amounts):
        return True
    if new.lends_until > old.lends_until or (new.collects and not old.collects):
        return True  # For borrowers.
    return (old.in_now and not new.in_now) or (old.in_next and not new.in_next)
