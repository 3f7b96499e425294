"""The shape cache: how good each node is for one demand, recomputed only for the nodes that changed."""

from collections.abc import Hashable

import numpy as np

from scheduler.core.columns import Ints, column
from scheduler.core.demand import Demand
from scheduler.core.filters import admitted, fixed_causes
from scheduler.core.nodes import NodeState, Plane
from scheduler.core.scores import NODE_POLICIES, NodePolicy
from scheduler.core.screen import screen
from scheduler.core.view import View
from schemas.node import Node

UNFIT = 2**62
# A key is the score, then the pods that wait for the node's lock, then 20 bits for its place by name.
_SCORE_SHIFT, _QUEUE_SHIFT, _LONGEST_QUEUE = 30, 20, 1023
# For fewer rows than this, the exact check of the one that gets chosen is cheaper than a screen of all.
_WORTH_SCREENING = 8


class Ranking:
    """Holds a key for each row. `UNFIT` is certain; any other key says only that the pod may fit."""

    def __init__(self) -> None:
        self._keys: Ints = np.zeros(0, np.int64)
        self._clock = 0
        self._era: Hashable = None

    def keys(self, view: View, demand: Demand, plane: Plane) -> Ints:
        policy = NODE_POLICIES[demand.node_policy]
        era = policy.era(view)
        changed = view.any_changes.since(self._clock)
        stale = len(self._keys) != len(view.rows) or era != self._era
        self._clock, self._era = view.any_changes.clock, era
        if changed is None or stale:
            self._keys = np.empty(len(view.rows), np.int64)
            rows = np.arange(len(view.rows))
        elif len(changed) > 1:
            rows = np.fromiter(changed, np.int64, len(changed))
        else:
            for row in changed:  # Between two replicas, only the node of the first has changed.
                self._keys[row] = _key(view, demand, policy, row)
            return self._keys
        self._keys[rows] = UNFIT
        few = len(rows) < _WORTH_SCREENING
        rows = rows[admitted(view, demand, rows) if few else screen(view, demand, plane, rows)]
        if len(rows):
            keys = policy.scores(view, demand, plane, rows) << _SCORE_SHIFT
            if demand.asks:
                keys |= column(view, _lock_queue, view.any_changes, _lock_queue)[rows]
            self._keys[rows] = keys
        return self._keys

    def rule_out(self, row: int) -> None:
        """Remember, until the node changes, that the exact check failed."""
        self._keys[row] = UNFIT


def _key(view: View, demand: Demand, policy: NodePolicy, row: int) -> int:
    state = view.rows[row]
    if not (state and state.node) or fixed_causes(view, demand)[0][row]:
        return UNFIT
    return policy.score(view, demand, state) << _SCORE_SHIFT | (
        _lock_queue(state, state.node) if demand.asks else 0
    )


def _lock_queue(state: NodeState, node: Node) -> int:
    return min(state.awaiting_lock, _LONGEST_QUEUE) << _QUEUE_SHIFT
