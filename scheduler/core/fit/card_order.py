"""In which order a node's cards, and sets of them, are tried."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations, groupby
from typing import NamedTuple

from scheduler.core.view.node import Load
from scheduler.core.view.request import (
    CardPolicy,
)
from schemas.vendors.cards import Card

_MOST_SUBSETS = 2000  # Above this, well-linked sets are grown greedily instead of being enumerated.


class Offer(NamedTuple):
    """A card that can hold a share, and what the share would take of it."""

    card: Card
    load: Load
    memory_mib: int
    cores: int


# What `least-waste` expects to lose by taking an offer of one node.
CardCost = Callable[[Offer], int]


def device_score(offer: Offer, weights: Sequence[int] = (1, 1, 1)) -> int:
    """Return HAMi's device score, the request included, in millionths."""
    load = offer.load
    whole = load.memory_mib * load.cores * load.slots
    if not whole:
        return 0
    memory = (load.used_memory_mib + offer.memory_mib) * load.cores * load.slots
    cores = (load.used_cores + offer.cores) * load.memory_mib * load.slots
    slots = (load.used_slots + 1) * load.memory_mib * load.cores
    return 10_000_000 * (weights[0] * memory + weights[1] * cores + weights[2] * slots) // whole


def in_order(offers: Sequence[Offer], policy: CardPolicy) -> list[Offer]:
    def key(offer: Offer) -> list[int]:
        measures = _measures(offer, policy)
        return [-measures[name[1:]] if name[0] == "-" else measures[name] for name in policy.sort_keys]

    return sorted(offers, key=key)


def _measures(offer: Offer, policy: CardPolicy) -> dict[str, int]:
    return {"score": device_score(offer, policy.weights), "numa": offer.card.numa, "index": offer.card.index}


def cheapest_first(offers: Sequence[Offer], count: int, cost: CardCost) -> list[Offer]:
    """Equal costs go to the NUMA node that has just enough such cards, or else to the one with most.

    The offers' own order, which is that of the cards' indices, breaks the last tie.
    """
    alike: dict[tuple[int, int], list[Offer]] = {}
    for offer in offers:
        alike.setdefault((cost(offer), offer.card.numa), []).append(offer)
    order = sorted(
        (price, len(group) < count, abs(len(group) - count), numa) for (price, numa), group in alike.items()
    )
    return [offer for price, _, _, numa in order for offer in alike[price, numa]]


def card_sets(
    offers: Sequence[Offer],
    count: int,
    policy: CardPolicy,
    *,
    one_numa_node: bool,
    cost: CardCost | None = None,
) -> Iterator[tuple[Offer, ...]]:
    """Yield sets of `count` cards, the best first. A `cost` replaces the policy's order."""
    ordered = cheapest_first(offers, count, cost) if cost else in_order(offers, policy)
    groups = [ordered]
    if one_numa_node:
        nodes = list(dict.fromkeys(offer.card.numa for offer in ordered))
        by_node = sorted(ordered, key=lambda offer: nodes.index(offer.card.numa))
        groups = [list(group) for _, group in groupby(by_node, lambda offer: offer.card.numa)]
    if not policy.by_links:
        for group in groups:
            yield from combinations(group, count)
    elif count == 1:
        # The worst-linked card, which leaves the well-linked ones to pods that need several.
        yield from ((offer,) for offer in sorted(ordered, key=lambda offer: _links(offer, ordered)))
    else:
        sets = (chosen for group in groups for chosen in _linked_sets(group, count))
        yield from sorted(sets, key=lambda chosen: -sum(_links(offer, chosen) for offer in chosen))


def _links(offer: Offer, others: Sequence[Offer]) -> int:
    return sum(offer.card.links.get(other.card.id, 0) for other in others if other is not offer)


def _linked_sets(offers: Sequence[Offer], count: int) -> Iterator[tuple[Offer, ...]]:
    if math.comb(len(offers), count) <= _MOST_SUBSETS:
        yield from combinations(offers, count)
        return
    for seed in offers[:16]:
        chosen, rest = [seed], [offer for offer in offers if offer is not seed]
        while len(chosen) < count:
            gains = [_links(offer, chosen) for offer in rest]
            chosen.append(rest.pop(gains.index(max(gains))))
        yield tuple(chosen)
