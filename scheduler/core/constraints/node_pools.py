"""KAI's node pools: a label divides the nodes, and each of KAI's workloads runs in one part."""

from collections.abc import Iterable
from typing import Self

from scheduler.core.constraints.base import Constraint, Situation
from scheduler.core.gangs.index import groups_of
from scheduler.core.gangs.precedence import follows_kai
from scheduler.core.reasons import Cause
from scheduler.core.view.columns import Mask, column
from scheduler.core.view.node import NodeState
from scheduler.core.view.view import View
from schemas import keys
from schemas.gangs.membership import membership
from schemas.node import Node
from schemas.seat import Seat
from schemas.text import quoted

_ANY_POOL = "allot"  # With this value a node is taken from all of KAI's shards, and given to all their pods.


class KaiNodePool(Constraint):
    """Nodes and pods without the label make up the default pool."""

    def __init__(self, view: View, pool: str) -> None:
        self._view, self._pool = view, pool
        which = f"node pool {quoted(pool)}" if pool else "default node pool"
        self._cause = Cause(f"node(s) were outside KAI's {which} ({keys.KAI_NODE_POOL})")

    @classmethod
    def of(cls, situation: Situation) -> Self | None:
        view, pod = situation.view, situation.pod
        if membership(pod) is None:
            return None
        groups = groups_of(view, pod)
        stated = (*(group.node_pool for group in groups), pod.labels.get(keys.KAI_NODE_POOL, ""))
        pool = next(filter(None, stated), "")
        return cls(view, pool) if pool or follows_kai(pod, groups) else None

    def blocks(self) -> Iterable[tuple[Cause, Mask]]:
        view, pool = self._view, self._pool
        key = ("outside KAI's node pool", pool)
        outside = column(view, key, view.node_changes, lambda _, node: _is_outside(node, pool)) > 0
        return [(self._cause, outside)] if outside.any() else []

    def refuses(self, state: NodeState, seat: Seat) -> Cause | None:
        return self._cause if state.node and _is_outside(state.node, self._pool) else None


def _is_outside(node: Node, pool: str) -> bool:
    return node.labels.get(keys.KAI_NODE_POOL, "") not in (pool, _ANY_POOL)
