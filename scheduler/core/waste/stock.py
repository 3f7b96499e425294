"""What each node has left, as one row of numbers."""

from typing import NamedTuple

from scheduler.core.columns import Ints, column
from scheduler.core.nodes import NodeState
from scheduler.core.view import View
from schemas.mix import CardKind
from schemas.node import Node
from schemas.vendors.cards import Card

CARD = 1000  # Amounts of GPU are in thousandths of a card.
MOST_HOST = 2**24  # Of CPU milli and of MiB. It keeps products within 64 bits.

# A row opens with these. Four numbers follow for each usable card: see `Cards`.
FINGERPRINT, CPU, MEMORY, FREE, _HEAD = range(5)
NO_KIND = CardKind(vendor="", model="", memory_mib=1, cores=1, slots=1)


class Cards(NamedTuple):
    """Each card's place in `Stock.kinds` and what it has free, indexed by node and card."""

    kind: Ints
    memory_mib: Ints
    cores: Ints
    slots: Ints


def cards_in(rows: Ints) -> Cards:
    return Cards(*(rows[:, _HEAD + field :: 4] for field in range(4)))


class Stock:
    """Numbers the kinds of card, so that a column can hold them. The numbers differ between workers."""

    def __init__(self) -> None:
        self.kinds = [NO_KIND]
        self._numbers: dict[tuple[str, str, int, int, int], int] = {}
        self._usable: dict[int, tuple[object, list[tuple[int, Card]]]] = {}
        self._widest = 1

    def rows(self, view: View) -> Ints:
        """Pods that leave do not count. Equal fingerprints stand for equal rows."""
        self._widest = max(self._widest, view.widest_rack)
        while True:
            width = self._widest
            rows = column(view, self, view.any_changes, self._row, tail=(_HEAD + 4 * width,))
            if width == self._widest:  # Else a node with several vendors' cards was cut short.
                return rows

    def usable(self, state: NodeState) -> list[tuple[int, Card]]:
        """Return the node's cards that can take pods, each with the number of its kind."""
        known = self._usable.get(state.row)
        if known is None or known[0] is not state.racks:
            cards = [
                (self._number(vendor, card), card)
                for vendor, rack in state.racks.items()
                for card in rack.cards
                if card.healthy and card.memory_mib > 0 and not (card.cordoned or rack.problem)
            ]
            known = self._usable[state.row] = state.racks, cards
        return known[1]

    def _number(self, vendor: str, card: Card) -> int:
        key = vendor, card.model, card.memory_mib, card.cores, card.slots
        if key not in self._numbers:
            self._numbers[key] = len(self.kinds)
            self.kinds.append(
                CardKind(
                    vendor=vendor,
                    model=card.model,
                    memory_mib=card.memory_mib,
                    cores=card.cores,
                    slots=card.slots,
                )
            )
        return self._numbers[key]

    def _row(self, state: NodeState, node: Node) -> list[int]:
        used, size, usable = state.next.get, node.allocatable.get, self.usable(state)
        cpu, memory = size("cpu", 0) - used("cpu", 0), (size("memory", 0) - used("memory", 0)) >> 20
        row = [0, min(max(cpu, 0), MOST_HOST), min(max(memory, 0), MOST_HOST), 0]
        for kind, card in usable:
            memory_counter, cores_counter, slots_counter = card.counters
            # A card that has no cores to share out never runs short of them.
            whole_cores = card.cores or 1
            if not (tenants := used(slots_counter, 0)):
                row += kind, card.memory_mib, whole_cores, card.slots
                row[FREE] += CARD
                continue
            memory, cores = card.memory_mib - used(memory_counter, 0), whole_cores - used(cores_counter, 0)
            if memory > 0 and cores > 0 and tenants < card.slots:
                row += kind, memory, cores, card.slots - tenants
                row[FREE] += min(CARD * memory // card.memory_mib, CARD * cores // whole_cores)
            else:
                row += kind, 0, 0, 0
        row[FINGERPRINT] = hash(tuple(row))
        width, self._widest = _HEAD + 4 * self._widest, max(self._widest, len(usable))
        return row[:width]


def stock_of(view: View) -> Stock:
    return view.cached(Stock, Stock)
