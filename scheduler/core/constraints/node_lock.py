"""Keeps pods away from nodes that do not take them."""

from collections.abc import Iterable
from typing import Self

import numpy as np

from scheduler.core.constraints.base import Constraint, Situation
from scheduler.core.reasons import Cause
from scheduler.core.view.columns import UNLIMITED, Mask, column
from scheduler.core.view.node import NodeState
from scheduler.core.view.view import View
from schemas.decisions import SCHEDULER_ERROR, WAITING
from schemas.node import Node
from schemas.seat import Seat, read_setback
from schemas.text import quoted


class _Locks:
    """The pods of one decision all get the same answer."""

    def __init__(self) -> None:
        self._question: tuple[int, int] | None = None
        self._rows: list[int] = []

    def held_before(self, view: View, moment: int) -> list[int]:
        if self._question != (view.lock_changes.clock, moment):
            since = column(view, "locked since", view.lock_changes, _locked_since, blank=UNLIMITED)
            self._question, self._rows = (
                (view.lock_changes.clock, moment),
                (since < moment).nonzero()[0].tolist(),
            )
        return self._rows


class StalledNodes(Constraint):
    """Nodes whose lock has been held for too long, and those at which this pod's last orders failed."""

    def __init__(self, rows: int, causes: dict[int, Cause]) -> None:
        self._rows, self._causes = rows, causes

    @classmethod
    def of(cls, situation: Situation) -> Self | None:
        view, pod, now = situation.view, situation.pod, situation.now
        causes = {}
        if any(vendor.locks for vendor in situation.request.vendors):
            for row in view.cached(_Locks, _Locks).held_before(
                view, int(now - view.policy.bind_timeout_seconds)
            ):
                state = view.rows[row]
                assert state and state.node
                causes[row] = _stuck(state.node)
        setback = read_setback(pod.uid, pod.annotations)
        if setback and now < setback.until:
            text = f"node(s) did not take the pod at the last try ({setback.message})"
            for name in view.nodes.keys() & {setback.node, *setback.earlier_nodes} - {""}:
                causes[view.nodes[name].row] = Cause(text, alarm=setback.until, reason=SCHEDULER_ERROR)
        return cls(len(view.rows), causes) if causes else None

    def blocks(self) -> Iterable[tuple[Cause, Mask]]:
        return [(cause, np.arange(self._rows) == row) for row, cause in self._causes.items()]

    def refuses(self, state: NodeState, seat: Seat) -> Cause | None:
        return self._causes.get(state.row)


def _locked_since(state: NodeState, node: Node) -> int:
    return (node.locked_since or 0) if node.lock.value else UNLIMITED


def _stuck(node: Node) -> Cause:
    lock = node.lock
    if lock.since is None:
        text = f"node(s) had a malformed lock (remove {lock.key} from {node.name})"
    else:
        text = f"node(s) had a lock that was not released ({node.name}: {quoted(lock.value, 200)})"
    return Cause(text, wakes=(node.key,), reason=WAITING)
