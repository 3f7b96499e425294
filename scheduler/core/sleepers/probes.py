"""The requests of all sleeping shapes as arrays, to be held against one node at a time."""

from collections import Counter
from collections.abc import Callable, Hashable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from scheduler.core.fit.arithmetic import Needs, needs, taken
from scheduler.core.fit.cards import card_misfit
from scheduler.core.fit.dra.supply import supply_on
from scheduler.core.fit.filters import fixed_cause
from scheduler.core.victims.candidates import weight_of
from scheduler.core.victims.index import VictimIndex
from scheduler.core.victims.policy import Eligible, outranks_any, runtimes_for
from scheduler.core.view.columns import Ints, Mask, allocatable
from scheduler.core.view.node import Load, NodeState, Plane, add_amounts
from scheduler.core.view.request import DeviceRequest, PodRequest
from scheduler.core.view.view import View
from schemas.decisions import Borrowing, Probe, Screen
from schemas.quantity import LARGEST_AMOUNT
from schemas.seat import Seat, Stage
from schemas.vendors.cards import Card, CardFilter

_NEVER = Needs(memory_mib=LARGEST_AMOUNT, cores=0, free_cores=0, alone=True)


class Entry(NamedTuple):
    shape: str
    screen: Screen
    position: int  # Of the view on which the shape was last tried.
    probe: Probe
    request: PodRequest


class _Level(NamedTuple):
    """What decides which of a node's pods and holds a unit need not fit beside."""

    priority: int
    may_preempt: bool
    borrows: Borrowing | None
    queue: str

    def may_use(self, hold: Seat) -> bool:
        if self.borrows and (hold.lends_until or (hold.collects and self.borrows is Borrowing.UNTIL_EVICTED)):
            return True
        return hold.yields_to(self.priority)


class Numbers:
    """Numbers values, so that an array can hold them. Each comes with the first entry that had it."""

    def __init__(self, value_of: Callable[[Entry], Hashable]) -> None:
        self._value_of = value_of
        self._numbers: dict[Hashable, int] = {}
        self.examples: list[Entry] = []

    def __call__(self, entry: Entry) -> int:
        number = self._numbers.setdefault(self._value_of(entry), len(self.examples))
        if number == len(self.examples):
            self.examples.append(entry)
        return number


class ProbeTable:
    """Entries are only added. A column is built on first use, and then extended."""

    def __init__(self, view: View) -> None:
        self.entries: list[Entry] = []
        self._view = view
        self._columns: dict[Hashable, NDArray[Any]] = {}
        self._resources: set[str] = set()
        self._node_filters = Numbers(node_filter_of)
        self._claims = Numbers(lambda entry: entry.request.claims)
        self._pools = Numbers(_pool_of)
        self._levels = Numbers(_level_of)
        self._resource_sets = Numbers(_resources_of)

    def add(self, entry: Entry) -> int:
        """Return the entry's index in every column."""
        self.entries.append(entry)
        self._resources.update(entry.request.resources)
        return len(self.entries) - 1

    def column(self, key: Hashable, fill: Callable[[Entry], Any], dtype: type = np.int64) -> NDArray[Any]:
        """Return `fill` of every entry. Where that is a tuple, the first index is for its fields."""
        known = self._columns.get(key)
        have = 0 if known is None else known.shape[-1]
        if known is None or have < len(self.entries):
            more: NDArray[Any] = np.array([fill(entry) for entry in self.entries[have:]], dtype).T
            known = self._columns[key] = np.ascontiguousarray(
                more if known is None else np.concatenate((known, more), axis=-1)
            )
        return known

    def admitted(self, state: NodeState, among: Mask) -> Mask:
        """Return those of the entries whose selectors, tolerations and vendors allow the node."""
        assert state.node
        numbers, examples = self.column("node filter", self._node_filters), self._node_filters.examples
        allowed = np.zeros(len(examples), np.bool_)
        for number in _present(numbers, among, len(examples)):
            allowed[number] = not fixed_cause(state, state.node, examples[number].request, self._view.policy)
        admitted: Mask = among & (allowed[0] if len(examples) == 1 else allowed[numbers])
        return admitted

    def pools(self) -> Ints:
        """Return a number for each entry. Those with the same could use the same nodes."""
        return self.column("pool", self._pools)

    def may_fit(self, state: NodeState, among: Mask) -> Mask:
        """Return those of the entries that could fit the node, at best. A pod that does fit is among them."""
        numbers, examples = self.column("level", self._levels), self._levels.examples
        by_obstacles: dict[_Obstacles, list[int]] = {}
        for number in _present(numbers, among, len(examples)):
            by_obstacles.setdefault(self._obstacles(state, _level_of(examples[number])), []).append(number)
        fits = np.zeros_like(among)
        for obstacles, levels in by_obstacles.items():
            own = among if len(by_obstacles) == 1 else among & np.isin(numbers, levels)
            fits |= own & self._fits_beside(obstacles.only_on(state))
        return self.admitted(state, fits) if fits.any() else fits

    def _obstacles(self, state: NodeState, level: _Level) -> "_Obstacles":
        view = self._view
        yielding = {
            key for key, seat in state.seats.items() if seat.stage is Stage.HELD and level.may_use(seat)
        }
        evicts = level.may_preempt and outranks_any(view, level.priority)
        if evicts:
            candidates = view.index(VictimIndex).candidates(state)
            lower = Eligible(weight_of(level.priority) - 1, runtimes=runtimes_for(view, level.queue))
            yielding.update(each.key for each in candidates if lower.covers(each))
        return _Obstacles(view, frozenset(yielding), waits_for_leavers=not evicts)

    def _fits_beside(self, state: NodeState) -> Mask:
        assert state.node
        # Only what the node lists gets a column: pods can ask for any number of names.
        listed = state.node.allocatable.keys() | self._view.vendors.unadvertised
        numbers = self.column("resources", self._resource_sets)
        fits = np.array([listed >= _resources_of(each) for each in self._resource_sets.examples])[numbers]
        for resource in self._resources & listed:
            free = allocatable(self._view, state.node, resource) - state.used(resource, Plane.BOTH)
            fits &= self.amounts(resource) <= max(free, 0)
        shares = np.zeros(len(self.entries), np.int64)
        for vendor, devices in state.devices.items():
            usable = (card for card in devices.cards if card.healthy and not card.cordoned)
            alike = Counter((_kind_of(card), state.load(card, Plane.BOTH)) for card in usable)
            for (kind, load), cards in alike.items():
                shares += self._fits_card(vendor, kind, load) * (cards * kind.most_per_container)
        enough: Mask = fits & (shares >= self.column("cards", _cards_asked))
        if self._view.claims.classes and enough.any():
            enough &= self._has_devices(state, enough)
        return enough

    def _has_devices(self, state: NodeState, among: Mask) -> Mask:
        numbers, examples = self.column("claims", self._claims), self._claims.examples
        served = np.zeros(len(examples), np.bool_)
        for number in _present(numbers, among, len(examples)):
            shortage = supply_on(self._view, state, examples[number].request.claims, Plane.BOTH).shortage
            served[number] = shortage is None
        has_devices: Mask = served[numbers]
        return has_devices

    def amounts(self, resource: str) -> NDArray[Any]:
        return self.column(("resource", resource), lambda entry: entry.request.resources.get(resource, 0))

    def _fits_card(self, vendor: str, kind: "_CardKind", load: Load) -> Mask:
        columns = self.column((vendor, kind), lambda entry: _needs_on(vendor, kind.card(), entry))
        memory_mib, cores, free_cores, alone = columns
        short: Mask = reduce(np.logical_or, taken(load, Needs(memory_mib, cores, free_cores, alone != 0)))
        return ~short


class _Obstacles(NamedTuple):
    view: View
    yielding: frozenset[str]  # The keys of the seats that the unit could displace or evict.
    waits_for_leavers: bool  # It cannot hold the room of a pod that is terminating.

    def only_on(self, state: NodeState) -> NodeState:
        """Return the node as it would be with nothing but the obstacles on it."""
        if not self.yielding and self.waits_for_leavers:
            return state
        bare = NodeState(state.name, state.row)
        bare.node, bare.devices = state.node, state.devices
        bare.now = state.now if self.waits_for_leavers else {}
        for key, seat in state.seats.items():
            if key not in self.yielding and self.view.planes_of(key).next:
                add_amounts(bare.next, seat.amounts, 1)
        return bare


class _CardKind(NamedTuple):
    """All of a card that a request is held against, apart from its id and its load."""

    model: str
    mode: str
    memory_mib: int
    cores: int
    anonymous: bool
    most_per_container: int

    def card(self) -> Card:
        fields = self._asdict()
        del fields["most_per_container"]
        return Card(id="", index=0, slots=1, **fields)


def _kind_of(card: Card) -> _CardKind:
    return _CardKind(
        card.model, card.mode, card.memory_mib, card.cores, card.anonymous, card.most_per_container
    )


def node_filter_of(entry: Entry) -> Hashable:
    return entry.request.node_rules, *(vendor.name for vendor in entry.request.vendors)


def _pool_of(entry: Entry) -> Hashable:
    return node_filter_of(entry), *(ask.card_filter for ask in entry.request.devices)


def _resources_of(entry: Entry) -> frozenset[str]:
    return frozenset(resource for resource, amount in entry.request.resources.items() if amount)


def _level_of(entry: Entry) -> _Level:
    return _Level(entry.probe.priority, entry.probe.may_preempt, entry.probe.borrows, entry.probe.preempts_in)


def largest_ask(entry: Entry) -> DeviceRequest | None:
    """Of several containers one is tested: the pod does not fit where that one does not."""
    return max(entry.request.devices, key=lambda ask: (ask.at_once, ask.share.memory_mib), default=None)


def kinds_allowed(ask: DeviceRequest) -> CardFilter:
    """Leave out the lists of single cards, so that cards of one kind are tested together."""
    return replace(ask.card_filter, ids=(), not_ids=())


def _cards_asked(entry: Entry) -> int:
    ask = largest_ask(entry)
    return min(ask.at_once, LARGEST_AMOUNT) if ask else 0


def _needs_on(vendor: str, card: Card, entry: Entry) -> Needs:
    ask = largest_ask(entry)
    if ask is None or ask.vendor.name != vendor or card_misfit(card, kinds_allowed(ask)):
        return _NEVER
    needed = needs(card, ask.share, unused_only=entry.request.card_policy.unused_only)
    return _NEVER if needed.memory_mib > card.memory_mib or needed.cores > card.cores else needed


def _present(numbers: NDArray[Any], among: Mask, distinct: int) -> list[int]:
    present: list[int] = [0] if distinct == 1 else np.flatnonzero(np.bincount(numbers[among])).tolist()
    return present
