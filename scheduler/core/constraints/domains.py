"""Nodes by their labels, and the rule that keeps a pod within some of them."""

from collections.abc import Callable, Collection, Hashable, Set
from typing import Self

import numpy as np

from scheduler.core.constraints.base import Blocks, RowRule, Situation
from scheduler.core.reasons import Cause
from scheduler.core.view.columns import Ints, Mask, column
from scheduler.core.view.node import NodeState
from scheduler.core.view.view import View
from schemas.node import Node
from schemas.selectors import NodeSelector, NodeTerm

_OUTSIDE = Cause("node(s) were outside the domain that the gang was tried in")


class Within(RowRule):
    def __init__(self, situation: Situation, allowed: Mask) -> None:
        super().__init__(situation)
        self._outside = ~allowed

    @classmethod
    def of(cls, situation: Situation) -> Self | None:
        return None if situation.within is None else cls(situation, situation.within)

    def heeds_other_pods(self) -> bool:
        return False

    def judge(self) -> Blocks:
        return [(_OUTSIDE, self._outside)]


class Domains:
    """Numbers the values of one node label from 1 on. 0 stands for no label, and for no node."""

    def __init__(self, key: str) -> None:
        self._key = key
        self._numbers: dict[str, int] = {}
        self._era = 0
        self._rows_by_value: tuple[int, dict[str, set[int]]] = (-1, {})
        self.of_row: Ints = np.zeros(0, np.int64)

    @classmethod
    def of(cls, view: View, key: str) -> "Domains":
        self = view.cached(("domains", key), lambda: cls(key))
        if len(self._numbers) > 2 * len(view.rows):  # The names of nodes that are gone pile up.
            self._numbers, self._era = {}, self._era + 1
        self.of_row = column(view, (self, self._era), view.node_changes, self._number)
        return self

    def count(self, rows: Ints) -> Ints:
        """Return how many of the rows lie in each domain, by its number."""
        counts = np.bincount(self.of_row[rows], minlength=len(self._numbers) + 1)
        counts[0] = 0
        return counts

    def around(self, rows: Ints) -> Ints:
        """Return, for each row, how many of the given ones lie in its domain."""
        return self.count(rows)[self.of_row]

    def rows_with(self, view: View, values: Collection[str]) -> Set[int]:
        clock, by_value = self._rows_by_value
        if clock != view.node_changes.clock:
            _, by_value = self._rows_by_value = view.node_changes.clock, {}
            for state in view.nodes.values():
                if state.node and self._key in state.node.labels:
                    by_value.setdefault(state.node.labels[self._key], set()).add(state.row)
        found = [by_value[value] for value in values if value in by_value]
        return found[0] if len(found) == 1 else set().union(*found)

    def _number(self, state: NodeState, node: Node) -> int:
        value = node.labels.get(self._key)
        return 0 if value is None else self._numbers.setdefault(value, len(self._numbers) + 1)


def nodes_where(view: View, key: Hashable, test: Callable[[Node], object]) -> Mask:
    """Return the rows whose node passes a test, which `key` must identify."""
    return column(view, key, view.node_changes, lambda _, node: bool(test(node))).astype(np.bool_)


def selected_rows(view: View, selector: NodeSelector) -> Set[int]:
    """Look the nodes up by label. Each local volume has a selector of its own, so a scan would not do."""
    found = [_term_rows(view, term) for term in selector.node_selector_terms]
    return found[0] if len(found) == 1 else set().union(*found)


def _term_rows(view: View, term: NodeTerm) -> Set[int]:
    listed = [each for each in term.match_expressions if each.operator == "In"]
    sets = [Domains.of(view, each.key).rows_with(view, each.values) for each in listed]
    if len(sets) == len(term.match_expressions) == 1 and not term.match_fields:
        return sets[0]
    states = (view.rows[row] for row in min(sets, key=len)) if sets else view.nodes.values()
    return {each.row for each in states if each and each.node and term.matches(each.name, each.node.labels)}


def mask_of(view: View, rows: Collection[int] | Ints) -> Mask:
    mask = np.zeros(len(view.rows), np.bool_)
    mask[rows if isinstance(rows, np.ndarray) else np.fromiter(rows, np.int64, len(rows))] = True
    return mask


def in_both(nodes: Mask | None, others: Mask | None) -> Mask | None:
    """None stands for all nodes."""
    if nodes is None or others is None:
        return others if nodes is None else nodes
    return nodes & others
