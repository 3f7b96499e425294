"""Nodes whose cards are a pool, from which the kubelet picks. There a pod needs no assignment."""

from collections.abc import Mapping, Sequence

from scheduler.core import counters
from schemas.resources import Amounts
from schemas.vendors.cards import Card
from schemas.vendors.vendor import Vendor


def unassigned_use(vendor: Vendor, cards: Sequence[Card], used: Mapping[str, int]) -> Amounts:
    """Return what to add to a node's counters, so that pods without an assignment show on idle cards."""
    idle = [card for card in cards if card.counters[2] not in used]
    unassigned = used.get(vendor.count_resource, 0) - (len(cards) - len(idle))
    amounts = {counters.blind(vendor.name): -used.get(counters.blind(vendor.name), 0)}
    for card in idle[::-1][: max(0, unassigned)]:
        amounts |= zip(card.counters, (card.memory_mib, card.cores, 1), strict=True)
    return amounts
