"""Vendors whose plugins register nothing, so that the cards follow from the node's capacity."""

from collections.abc import Sequence
from dataclasses import dataclass

from schemas.errors import InputError
from schemas.node import Node
from schemas.seat import Grant
from schemas.vendors.cards import Card
from schemas.vendors.encoding import LARGEST_NUMBER, MOST_CARDS
from schemas.vendors.vendor import Vendor


@dataclass(frozen=True, kw_only=True)
class Counted(Vendor):
    """With a memory resource, the node lists its total cores and memory. Without one, it lists its cards."""

    id_word: str  # A card's id is <node>-<word>-<index>.
    card_slots: int = 1
    card_cores: int = 100
    card_memory_mib: int = 0
    locks: bool = False

    @property
    def counted_resource(self) -> str:
        return self.cores_resource if self.memory_resource else self.count_resource

    def find_cards(self, node: Node) -> tuple[Card, ...]:
        if not (total := node.capacity.get(self.counted_resource)):
            return ()
        count, memory_mib = total, self.card_memory_mib
        if self.memory_resource:
            count = -(-total // self.card_cores)
            all_mib = node.capacity.get(self.memory_resource, 0) * self.mib_per_memory_unit
            # A fraction of one card must not be credited with more memory than the node lists.
            memory_mib = min(all_mib * self.card_cores // total, all_mib, LARGEST_NUMBER)
        if count > MOST_CARDS:
            raise InputError(f"{self.counted_resource} comes to {count} cards, and the limit is {MOST_CARDS}")
        return tuple(
            Card(
                id=f"{node.name}-{self.id_word}-{index}",
                index=index,
                model=self.name,
                memory_mib=memory_mib,
                cores=self.card_cores,
                slots=self.card_slots,
            )
            for index in range(count)
        )

    def is_serving(self, node: Node) -> bool:
        return super().is_serving(node) and node.allocatable.get(self.counted_resource, 0) > 0


def index_of(grant: Grant) -> int:
    return int(grant.card.rpartition("-")[2])


def last_indices(grants: Sequence[Grant]) -> str:
    """List the cards of the last container that has any."""
    return ",".join(str(index_of(grant)) for grant in grants if grant.container == grants[-1].container)
