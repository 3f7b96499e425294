"""For vendors whose cards are wired in groups, within which they talk faster."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import combinations

from schemas.vendors.cards import Card


def grouped(cards: Iterable[Card]) -> dict[str, list[Card]]:
    groups: dict[str, list[Card]] = {}
    for card in cards:
        groups.setdefault(card.group, []).append(card)
    return groups


def largest_group_first(cards: Sequence[Card], count: int) -> Iterable[Sequence[Card]]:
    if count > 1:
        cards = [card for group in sorted(grouped(cards).values(), key=len, reverse=True) for card in group]
    return combinations(cards, count)


def togetherness(taken: Iterable[Sequence[Card]]) -> int:
    """Sum, over the containers, the percentage of their cards that are in one group."""
    groups = (Counter(card.group for card in cards if card.group) for cards in taken)
    return sum(100 * max(sizes.values()) // sizes.total() for sizes in groups if sizes)
