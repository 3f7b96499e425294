"""The node policies. A score is an integer from 0 up to 2**31, and the lowest wins."""

from collections.abc import Hashable
from typing import Protocol

import numpy as np

from scheduler.core.scoring.least_waste.cost import WasteIndex, cost_of
from scheduler.core.view.columns import Ints, column
from scheduler.core.view.node import NodeState, Plane
from scheduler.core.view.request import LEAST_WASTE, PodRequest
from scheduler.core.view.view import View
from schemas.node import Node

WHOLE = 100_000_000
_HAS_CARDS = 2 * WHOLE  # Keeps pods without GPUs off such nodes while others fit.


class NodePolicy(Protocol):
    def era(self, view: View) -> Hashable:
        """Return a value that changes when the scores of unchanged nodes do."""

    def scores(self, view: View, request: PodRequest, plane: Plane, rows: Ints) -> Ints: ...

    def score(self, view: View, request: PodRequest, state: NodeState) -> int:
        """Return the same for one node, without the overhead of arrays."""

    def explain(self, view: View, request: PodRequest, state: NodeState) -> str:
        """Say why the node won, before the pod is seated on it."""


def free_gpus(state: NodeState, node: Node) -> int:
    """Return the free share of the node's cards, in parts of `WHOLE`. Pods that leave do not count."""
    cards = [card for devices in state.devices.values() for card in devices.cards]
    used, free = state.next, 0
    for card in cards:
        if card.healthy:
            memory, cores, _ = card.counters
            memory_share = used.get(memory, 0) * WHOLE // (card.memory_mib or 1)
            cores_share = used.get(cores, 0) * WHOLE // (card.cores or 1)
            free += max(0, WHOLE - max(memory_share, cores_share))
    # Rounded, so that three thirds and two halves score the same.
    return round(free // len(cards), -2) if cards else 0


def free_cpu(state: NodeState, node: Node) -> int:
    size = node.allocatable.get("cpu", 0)
    return max(0, size - state.next.get("cpu", 0)) * WHOLE // size if size else 0


class ByFreeShare:
    def __init__(self, name: str, *, most_first: bool) -> None:
        self._name, self._most_first = name, most_first

    def era(self, view: View) -> Hashable:
        return None

    def scores(self, view: View, request: PodRequest, plane: Plane, rows: Ints) -> Ints:
        measure = free_gpus if request.devices else free_cpu
        free = column(view, measure, view.any_changes, measure)[rows]
        scores = WHOLE - free if self._most_first else free
        if request.devices:
            return scores
        return scores + column(view, "has cards", view.node_changes, _card_penalty)[rows]

    def score(self, view: View, request: PodRequest, state: NodeState) -> int:
        assert state.node
        free = (free_gpus if request.devices else free_cpu)(state, state.node)
        score = WHOLE - free if self._most_first else free
        return score if request.devices else score + _card_penalty(state, state.node)

    def explain(self, view: View, request: PodRequest, state: NodeState) -> str:
        assert state.node
        what, free = ("GPUs", free_gpus) if request.devices else ("CPU", free_cpu)
        extreme = "largest" if self._most_first else "smallest"
        share = free(state, state.node) / WHOLE
        return f"node policy {self._name} prefers the {extreme} free share of {what}, here {share:.0%}"


def _card_penalty(state: NodeState, node: Node) -> int:
    return _HAS_CARDS if state.devices else 0


_BINPACK = ByFreeShare("binpack", most_first=False)


class LeastWaste:
    def era(self, view: View) -> Hashable:
        return view.index(WasteIndex).mix.version

    def scores(self, view: View, request: PodRequest, plane: Plane, rows: Ints) -> Ints:
        index = view.index(WasteIndex)
        if request.devices:
            return np.array(index.scores(request, rows))
        scores = _BINPACK.scores(view, request, plane, rows)
        if (with_cards := scores >= _HAS_CARDS).any():
            scores[with_cards] = np.add(index.scores(request, rows[with_cards]), _HAS_CARDS)
        return scores

    def score(self, view: View, request: PodRequest, state: NodeState) -> int:
        if not state.devices:
            return _BINPACK.score(view, request, state)
        return view.index(WasteIndex).score(request, state) + (0 if request.devices else _HAS_CARDS)

    def explain(self, view: View, request: PodRequest, state: NodeState) -> str:
        policy, index = f"node policy {LEAST_WASTE}", view.index(WasteIndex)
        if not state.devices:
            return f"{policy} keeps pods without GPUs on nodes without cards, the fullest first"
        if not index.mix.tallies:
            return f"{policy} has seen too few GPU pods to know the mix, and prefers the tightest fit"
        return (
            f"{policy} prefers the node that loses least of what pods like the recent ones could use, "
            f"here {cost_of(index.score(request, state)):.2f} cards' worth"
        )


NODE_POLICIES: dict[str, NodePolicy] = {
    LEAST_WASTE: LeastWaste(),
    "binpack": _BINPACK,
    "spread": ByFreeShare("spread", most_first=True),
}
