"""What each node has left, as one row of numbers."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from scheduler.core.fit.arithmetic import needs
from scheduler.core.fit.cards import accepts_model
from scheduler.core.view.columns import Ints, column
from scheduler.core.view.node import Devices, NodeState
from scheduler.core.view.view import View
from schemas.mix import CardKind, Want
from schemas.node import Node
from schemas.vendors.cards import Card, CardFilter, Share

CARD = 1000  # Amounts of GPU are in thousandths of a card.
MOST_HOST = 2**24  # Of CPU milli and of MiB. It keeps products within 64 bits.

# A row opens with these. Four numbers follow for each usable card: see `Cards`.
FINGERPRINT, CPU, MEMORY, FREE, _HEAD = range(5)
_NO_KIND = CardKind(vendor="", model="", memory_mib=0, cores=0, slots=1)


class Cards(NamedTuple):
    """Each card's place in `FreeRoom.kinds` and what it has free, indexed by node and card."""

    kind: Ints
    memory: Ints
    cores: Ints
    slots: Ints


def cards_in(rows: Ints) -> Cards:
    return Cards(*(rows[:, _HEAD + field :: 4] for field in range(4)))


def extent(card: Card | CardKind) -> tuple[int, int]:
    """Return a card's memory and cores. Slots stand in for memory that is not counted."""
    return card.memory_mib or card.slots or 1, card.cores or 1


_Free = tuple[int, int, int, int]  # One card's fields of `Cards`.


class _Layout(NamedTuple):
    devices: dict[str, Devices]  # What it was read from.
    kind_of: dict[str, int]  # By the card's id.
    # Of each card that can take pods: its counters, and its four numbers while it is unused.
    cards: list[tuple[str, str, str, _Free]]


class FreeRoom:
    """Numbers the kinds of card, so that a column can hold them. The numbers differ between workers."""

    def __init__(self, view: View) -> None:
        self.kinds = [_NO_KIND]
        self._view = view
        self._unused: dict[tuple[str, str, int, int, int], _Free] = {}  # By kind.
        self._layouts: dict[int, _Layout] = {}
        self._widest = self._width = 1
        self._latest: tuple[int, int, list[int]] = (-1, 0, [])

    def rows(self) -> Ints:
        view = self._view
        self._width = self._widest = max(self._widest, view.most_cards)
        rows = column(view, self, view.any_changes, self._fitted_row, tail=(_HEAD + 4 * self._width,))
        # A node with several vendors' cards can be wider than `most_cards`, and was then cut short.
        return rows if self._width == self._widest else self.rows()

    def row(self, state: NodeState, node: Node) -> list[int]:
        """Pods that leave do not count. Equal fingerprints stand for equal rows."""
        clock = self._view.any_changes.clock
        if self._latest[0] == state.row and self._latest[1] == clock:
            return self._latest[2]
        used, size, free = state.next.get, node.allocatable.get, 0
        cpu, memory = size("cpu", 0) - used("cpu", 0), (size("memory", 0) - used("memory", 0)) >> 20
        row = [0, min(max(cpu, 0), MOST_HOST), min(max(memory, 0), MOST_HOST), 0]
        for memory_counter, cores_counter, slots_counter, unused in self.layout(state).cards:
            if not (tenants := used(slots_counter)):
                row += unused
                free += CARD
                continue
            kind, all_memory, all_cores, slots = unused
            memory, cores = all_memory - used(memory_counter, 0), all_cores - used(cores_counter, 0)
            if memory > 0 and cores > 0 and tenants < slots:
                row += kind, memory, cores, slots - tenants
                free += min(CARD * memory // all_memory, CARD * cores // all_cores)
            else:
                row += kind, 0, 0, 0
        row[FREE] = free
        row[FINGERPRINT] = hash(tuple(row))
        self._latest = state.row, clock, row
        return row

    def layout(self, state: NodeState) -> _Layout:
        layout = self._layouts.get(state.row)
        if layout is None or layout.devices is not state.devices:
            layout = self._layouts[state.row] = _Layout(state.devices, {}, [])
            for vendor, devices in state.devices.items():
                for card in devices.cards:
                    unused = self._when_unused(vendor, card)
                    layout.kind_of[card.id] = unused[0]
                    if card.healthy and card.slots > 0 and not (card.cordoned or devices.problem):
                        memory, cores, slots = card.counters
                        layout.cards.append((memory if card.memory_mib else slots, cores, slots, unused))
            self._widest = max(self._widest, len(layout.cards))
        return layout

    def _fitted_row(self, state: NodeState, node: Node) -> list[int]:
        return self.row(state, node)[: _HEAD + 4 * self._width]

    def _when_unused(self, vendor: str, card: Card) -> _Free:
        key = _, model, memory_mib, cores, slots = vendor, card.model, card.memory_mib, card.cores, card.slots
        if key not in self._unused:
            self._unused[key] = len(self.kinds), *extent(card), slots
            self.kinds.append(
                CardKind(vendor=vendor, model=model, memory_mib=memory_mib, cores=cores, slots=slots)
            )
        return self._unused[key]


class Size(NamedTuple):
    memory: int  # In the measure of `extent`.
    cores: int
    milli: int  # The larger of its shares of the memory and of the cores.
    alone: bool  # It needs an unused card.
    welcome: bool  # The pod accepts the model.


@lru_cache(maxsize=16384)
def size_on(kind: CardKind, vendor: str, share: Share, allowed: CardFilter) -> Size | None:
    """Return None if even an empty card of the kind is too small, or is another vendor's."""
    memory, cores, _, alone = needs(kind, share)
    if vendor != kind.vendor or memory > kind.memory_mib or cores > kind.cores:
        return None
    return Size(*taken_of(kind, memory, cores), alone=alone, welcome=accepts_model(allowed, kind.model))


def taken_of(kind: CardKind, memory_mib: int, cores: int) -> tuple[int, int, int]:
    """Return the first three fields of a `Size`."""
    memory, (all_memory, all_cores) = memory_mib if kind.memory_mib else 1, extent(kind)
    return memory, cores, max(1, CARD * memory // all_memory, CARD * cores // all_cores)


def want_on(kind: CardKind, want: Want) -> Size | None:
    return size_on(kind, want.vendor, want.share, want.card_filter)


def is_wide(want: Want, size: Size | None) -> bool:
    """Say whether the want takes several empty cards of one node."""
    return size is not None and size.welcome and want.share.count > 1 and 2 * size.milli > CARD


def wide_needs(wants: Sequence[Want]) -> Ints:
    """Return rows of the wants' cards, CPU and memory, for `wide_room`."""
    needs = [(want.share.count, want.cpu_milli, want.memory_mib) for want in wants]
    return np.maximum(np.array(needs, np.int64).reshape(-1, 3).T, 1)


def wide_room(needs: Ints, empty_cards: Ints, cpu: Ints, memory: Ints) -> Ints:
    """Return how many pods of each wide want (the last axis) each node could still hold."""
    by_host = np.minimum(cpu[..., None] // needs[1], memory[..., None] // needs[2])
    room: Ints = np.minimum(empty_cards[..., None] // needs[0], by_host)
    return room
