"""In which order a node's cards, and sets of them, are tried."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, groupby
from typing import NamedTuple

from scheduler.core.nodes import Load
from schemas import keys
from schemas.errors import InputError
from schemas.policy import Policy
from schemas.text import comma_list, go_bool, go_int, quoted
from schemas.vendors.cards import Card

LEAST_WASTE = "least-waste"

_WEIGHT_NAMES = ("memory", "core", "slot")
_MOST_SUBSETS = 2000  # Above this, well-linked sets are grown greedily instead of being enumerated.


class Offer(NamedTuple):
    """A card that can hold a share, and what the share would take of it."""

    card: Card
    load: Load
    memory_mib: int
    cores: int


# What `least-waste` expects to lose by taking an offer of one node.
CardCost = Callable[[Offer], int]


@dataclass(frozen=True, kw_only=True)
class CardPolicy:
    name: str
    sort_keys: tuple[str, ...]  # Each is a name from `_measures`; "-" in front puts the highest first.
    weights: tuple[int, ...] = (1, 1, 1)
    unused_only: bool = False
    by_links: bool = False


def read_card_policy(annotations: Mapping[str, str], policy: Policy) -> CardPolicy:
    words = comma_list(annotations.get(keys.CARD_POLICY, "")) or (_unnamed_policy(annotations, policy),)
    numa_first = go_bool(annotations.get(keys.NUMA_FIRST, ""))
    if len(words) > 1 or words == ("numa",):
        chain = {"binpack": "-score", "spread": "score", "numa": "-numa"}
        sort_keys = (*([chain[word] for word in words if word in chain] or ["score"]), "-index")
    else:
        # HAMi sorts by spread under every word that it does not know.
        numa, score = ("numa", "-score") if words == ("binpack",) else ("-numa", "score")
        by_numa = policy.topology_aware_scoring if numa_first is None else numa_first
        sort_keys = (numa, score, "index") if by_numa else (score, numa, "index")
    known = [word for word in words if word in ("binpack", "spread", "numa", "mutex", "topology-aware")]
    return CardPolicy(
        name=LEAST_WASTE if words == (LEAST_WASTE,) else ",".join(dict.fromkeys(known)) or "spread",
        sort_keys=sort_keys,
        weights=_read_weights(annotations.get(keys.SCORING_WEIGHTS)),
        unused_only="mutex" in words,
        by_links="topology-aware" in words,
    )


def _unnamed_policy(annotations: Mapping[str, str], policy: Policy) -> str:
    default: str = policy.card_policy
    # These two tune HAMi's device score, so a pod that sets one expects HAMi's default.
    tuned = keys.NUMA_FIRST in annotations or keys.SCORING_WEIGHTS in annotations
    return "spread" if tuned and default == LEAST_WASTE else default


def _read_weights(text: str | None) -> tuple[int, ...]:
    if text is None:
        return (1, 1, 1)
    pairs = [item.partition("=") for item in text.split(",")]
    given = {name.strip(): go_int(value.strip()) for name, _, value in pairs}
    weights = tuple(
        weight for name in _WEIGHT_NAMES if (weight := given.get(name)) is not None and weight >= 0
    )
    if len(pairs) != 3 or len(weights) != 3 or not any(weights):
        raise InputError(
            f"{keys.SCORING_WEIGHTS} is {quoted(text)}. "
            "Write it like slot=1,core=1,memory=3: each key once, with whole numbers that are not all 0"
        )
    return weights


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
