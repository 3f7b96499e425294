"""One node in the view: its fact, its cards and what its pods take."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from scheduler.core.view import counters
from schemas.dra.allocation import DRA
from schemas.errors import InputError
from schemas.fact import sortable
from schemas.node import Node
from schemas.resources import Amounts
from schemas.seat import Grant, Seat, Stage
from schemas.vendors import Vendors
from schemas.vendors.cards import Card
from schemas.vendors.vendor import Vendor


class Plane(Enum):
    """Which usage a pod must fit beside."""

    BOTH = auto()  # To be bound: what is there now, and what will be there next.
    NEXT = auto()  # To hold room: what will be there once terminating pods and victims are gone.


class Planes(NamedTuple):
    """Where a seat counts."""

    now: bool
    next: bool


class Load(NamedTuple):
    """A card's size and usage. The columns hold the same six fields."""

    memory_mib: int
    cores: int
    slots: int
    used_memory_mib: int
    used_cores: int
    used_slots: int


@dataclass(frozen=True)
class Devices:
    """One vendor's cards on one node, in the order of their indices."""

    cards: tuple[Card, ...] = ()
    problem: str = ""  # Why none can be used.


class NodeState:
    """Exists while the node or a pod on it does: pods can arrive before their node, and outlive it."""

    def __init__(self, name: str, row: int) -> None:
        self.name, self.row = name, row
        self.node: Node | None = None
        self.devices: dict[str, Devices] = {}
        self.seats: dict[str, Seat] = {}
        self.now: dict[str, int] = {}
        self.next: dict[str, int] = {}
        self.awaiting_lock = 0
        self._facts: dict[str, Node] = {}  # A recreated node can be seen before its namesake's deletion.
        self._published = Devices()  # By DRA drivers.
        self._pools: list[Vendor] = []
        self._unassigned: list[tuple[dict[str, int], dict[str, int]]] = []  # A plane, and what it was given.

    def set_fact(self, uid: str, node: Node | None, vendors: Vendors) -> bool:
        """Return whether anything but the lock changed."""
        if node:
            self._facts[uid] = node
        else:
            self._facts.pop(uid, None)
        old, self.node = self.node, max(self._facts.values(), key=lambda n: sortable(n.version), default=None)
        if old and self.node and old.essence() == self.node.essence():
            return False
        self.devices = _read_devices(self.node, vendors) if self.node else {}
        self.publish(self._published.cards)
        self._pools = [vendors[name] for name, r in self.devices.items() if r.cards and r.cards[0].anonymous]
        self._count_pools()
        return True

    def publish(self, cards: Sequence[Card]) -> None:
        """Set the cards that DRA drivers offer here."""
        self._published = Devices(tuple(cards))
        self.devices = {vendor: devices for vendor, devices in self.devices.items() if vendor != DRA}
        if cards and self.node:
            self.devices[DRA] = self._published

    def copy(self) -> "NodeState":
        """Return the node with counters of its own, on which to `count` what may come."""
        other = copy(self)
        other.now, other.next = dict(self.now), dict(self.next)
        other._unassigned = [
            (other.now if plane is self.now else other.next, amounts) for plane, amounts in self._unassigned
        ]
        return other

    def count(self, seat: Seat, sign: int, planes: Planes) -> None:
        if planes.now:
            add_amounts(self.now, seat.amounts, sign)
        if planes.next:
            add_amounts(self.next, seat.amounts, sign)
        if seat.stage is Stage.RESERVED and seat.grants and seat.grants[0].vendor != DRA:  # Those come last.
            self.awaiting_lock += sign
        if self._pools:
            self._count_pools()

    def _count_pools(self) -> None:
        for plane, amounts in self._unassigned:
            add_amounts(plane, amounts, -1)
        self._unassigned = [
            (plane, unassigned_use(vendor, self.cards(vendor.name), plane))
            for vendor in self._pools
            for plane in (self.now, self.next)
        ]
        for plane, amounts in self._unassigned:
            add_amounts(plane, amounts, 1)

    def used(self, counter: str, plane: Plane) -> int:
        upcoming = self.next.get(counter, 0)
        return upcoming if plane is Plane.NEXT else max(upcoming, self.now.get(counter, 0))

    def load(self, card: Card, plane: Plane) -> Load:
        memory, cores, slots = card.counters
        upcoming, present = self.next.get, self.now.get
        used = upcoming(memory, 0), upcoming(cores, 0), upcoming(slots, 0)
        if plane is Plane.BOTH:
            now = present(memory, 0), present(cores, 0), present(slots, 0)
            if now != used:
                used = max(used[0], now[0]), max(used[1], now[1]), max(used[2], now[2])
        return Load._make((card.memory_mib, card.cores, card.slots, *used))

    def cards(self, vendor: str) -> tuple[Card, ...]:
        devices = self.devices.get(vendor)
        return devices.cards if devices else ()

    def indices_of(self, grants: Iterable[Grant]) -> list[int]:
        granted = {grant.card for grant in grants}
        return [card.index for each in self.devices.values() for card in each.cards if card.id in granted]


def add_amounts(counters: dict[str, int], amounts: Mapping[str, int], sign: int) -> None:
    for name, amount in amounts.items():
        if value := counters.get(name, 0) + sign * amount:
            counters[name] = value
        else:
            counters.pop(name, None)


def _read_devices(node: Node, vendors: Vendors) -> dict[str, Devices]:
    devices = {}
    for vendor in vendors:
        try:
            cards = vendor.cards(node)
        except InputError as error:
            devices[vendor.name] = Devices(problem=str(error))
            continue
        if cards:
            problem = (
                "" if vendor.is_serving(node) else f"the device plugin offers no {vendor.count_resource}"
            )
            devices[vendor.name] = Devices(
                tuple(sorted(cards, key=lambda card: (card.index, card.id))), problem
            )
    return devices


def unassigned_use(vendor: Vendor, cards: Sequence[Card], used: Mapping[str, int]) -> Amounts:
    """Return what to add to a node's counters, so that pods without an assignment show on idle cards.

    It is for nodes whose cards are a pool, from which the kubelet picks.
    """
    idle = [card for card in cards if card.counters[2] not in used]
    unassigned = used.get(vendor.count_resource, 0) - (len(cards) - len(idle))
    amounts = {counters.blind(vendor.name): -used.get(counters.blind(vendor.name), 0)}
    for card in idle[::-1][: max(0, unassigned)]:
        amounts |= zip(card.counters, (card.memory_mib, card.cores, 1), strict=True)
    return amounts
