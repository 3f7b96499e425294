"""The view as arrays, with a row for each node. A column is built on first use and then patched."""

from collections.abc import Callable, Hashable
from itertools import chain, repeat
from operator import attrgetter
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from scheduler.core.view.node import Load, NodeState, Plane
from scheduler.core.view.view import RowLog, View
from schemas.node import Node

Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

UNLIMITED = 2**62
ALL_ROWS = slice(None)  # Unlike an array of their numbers, it copies nothing.

_PER_CARD = 3  # Memory, cores and slots.
_size_of, _counters_of = attrgetter("memory_mib", "cores", "slots"), attrgetter("counters")


class _Column:
    def __init__(self) -> None:
        self.array: Ints = np.zeros(0, np.int64)
        self.clock = 0


def column(
    view: View,
    key: Hashable,
    log: RowLog,
    fill: Callable[[NodeState, Node], Any],
    *,
    blank: int = 0,
    tail: tuple[int, ...] = (),
    order: Literal["C", "F"] = "C",
) -> Ints:
    """Return `fill` of every node, recomputing the rows that `log` names. Other rows are `blank`.

    With a `tail`, `fill` returns a sequence, which may be shorter than the tail's first size.
    The `order` "F" suits an array that is mostly read for all rows at once.
    """
    kept = view.cached(("column", key), _Column)
    shape = (len(view.rows), *tail)
    if kept.clock == log.clock and kept.array.shape == shape:
        return kept.array
    rows = log.since(kept.clock) if kept.array.shape == shape else None
    if rows is None:
        kept.array = np.full(shape, blank, np.int64, order)
    array, kept.clock = kept.array, log.clock
    if rows is None and not tail:
        array[:] = [fill(state, state.node) if state and state.node else blank for state in view.rows]
        return array
    for row in range(len(view.rows)) if rows is None else rows:
        state = view.rows[row]
        if not (state and state.node):
            array[row] = blank
        elif not tail:
            array[row] = fill(state, state.node)
        elif len(values := fill(state, state.node)) == tail[0]:
            array[row] = values
        else:
            array[row] = blank
            if values:
                array[row, : len(values)] = values
    return array


def allocatable(view: View, node: Node, resource: str) -> int:
    # The kubelet skips a resource that its node does not list, which HAMi's memory and cores rely on.
    return node.allocatable.get(resource, UNLIMITED if resource in view.vendors.unadvertised else 0)


def allocatables(view: View, resource: str) -> Ints:
    return column(
        view, ("allocatable", resource), view.node_changes, lambda _, n: allocatable(view, n, resource)
    )


def usage(view: View, counter: str, plane: Plane) -> Ints:
    def upcoming(state: NodeState, _: Node) -> int:
        return used if (used := state.next.get(counter, 0)) < UNLIMITED else UNLIMITED

    def either(state: NodeState, _: Node) -> int:
        return min(max(state.next.get(counter, 0), state.now.get(counter, 0)), UNLIMITED)

    return column(
        view, ("used", counter, plane), view.any_changes, upcoming if plane is Plane.NEXT else either
    )


def loads(view: View, vendor: str, plane: Plane, rows: Ints | slice) -> Load:
    """Return the cards' loads. Each field is an array, indexed by row and card."""
    sizes = column(
        view,
        ("card sizes", vendor),
        view.node_changes,
        lambda state, _: list(chain.from_iterable(map(_size_of, state.cards(vendor)))),
        tail=(view.most_cards * _PER_CARD,),
        order="F",
    )[rows]
    used = _card_use(view, vendor, "next")[rows]
    if plane is Plane.BOTH:
        used = np.maximum(used, _card_use(view, vendor, "now")[rows])
    return Load._make([each[:, field::_PER_CARD] for each in (sizes, used) for field in range(_PER_CARD)])


def _card_use(view: View, vendor: str, plane: Literal["now", "next"]) -> Ints:
    def use(state: NodeState, _: Node) -> list[int]:
        counters = chain.from_iterable(map(_counters_of, state.cards(vendor)))
        return list(map(getattr(state, plane).get, counters, repeat(0)))

    return column(
        view,
        ("card use", vendor, plane),
        view.any_changes,
        use,
        tail=(view.most_cards * _PER_CARD,),
        order="F",
    )


def name_order(view: View) -> Ints:
    """Return each row's place among the names. Rows differ between workers, so ties never go by row."""
    kept = view.cached("name order", _Column)
    if kept.clock != view.node_set_version or len(kept.array) != len(view.rows):
        kept.array, kept.clock = np.zeros(len(view.rows), np.int64), view.node_set_version
        kept.array[[view.nodes[name].row for name in sorted(view.nodes)]] = np.arange(len(view.nodes))
    return kept.array
