"""How much of each domain is in use."""

import numpy as np

from scheduler.core.trees.tree import Tree
from scheduler.core.view.columns import Ints, column, name_order
from scheduler.core.view.node import NodeState
from scheduler.core.view.view import View
from schemas.node import Node

_NAME_BITS = 17  # Of the 20 that a ranking key has for ties.
_MOST_EMPTY_LEVELS = 7


def card_counts(view: View) -> Ints:
    return column(view, _cards, view.node_changes, _cards)


def idle_card_counts(view: View) -> Ints:
    """Count the usable cards on which no pod runs or holds room."""
    return column(view, _idle_cards, view.any_changes, _idle_cards)


def used_domains_first(view: View, tree: Tree) -> Ints:
    """Return each row's place among nodes that are equally good: by its empty domains, and then by name."""
    return view.cached(_TieOrder, _TieOrder).of(view, tree)


class _TieOrder:
    """It is worked out again only when a domain gets its first pod with cards, or loses its last."""

    def __init__(self) -> None:
        self._tree: Tree | None = None
        self._names = self._order = self._in_use = np.zeros(0, np.int64)
        self._empty = b""

    def of(self, view: View, tree: Tree) -> Ints:
        names, in_use = name_order(view), column(view, _uses_cards, view.any_changes, _uses_cards)
        is_same_cluster = tree is self._tree and names is self._names
        if is_same_cluster and np.array_equal(in_use, self._in_use):
            return self._order
        self._tree, self._names, self._in_use = tree, names, in_use.copy()
        empty = [level.sums(in_use) == 0 for level in tree.group_levels]
        if (as_bytes := b"".join(each.tobytes() for each in empty)) != self._empty or not is_same_cluster:
            around = np.zeros(len(names), np.int64)
            for level, is_empty in zip(tree.group_levels, empty, strict=True):
                around += is_empty[level.of_row] & (level.of_row != 0)
            self._order, self._empty = np.minimum(around, _MOST_EMPTY_LEVELS) << _NAME_BITS | names, as_bytes
        return self._order


def _cards(state: NodeState, node: Node) -> int:
    return sum(len(devices.cards) for devices in state.devices.values())


def _idle_cards(state: NodeState, node: Node) -> int:
    if not node.is_schedulable:
        return 0
    usable = (card for each in state.devices.values() if not each.problem for card in each.cards)
    slots = (card.counters[2] for card in usable if card.healthy and not card.cordoned)
    return len([counter for counter in slots if counter not in state.now and counter not in state.next])


def _uses_cards(state: NodeState, node: Node) -> bool:
    return any(seat.grants for seat in state.seats.values())
