"""A base for the rules that judge all nodes at once."""

from collections.abc import Iterable

from scheduler.core.causes import Cause
from scheduler.core.columns import Mask
from scheduler.core.constraints.base import Constraint, Situation
from scheduler.core.nodes import NodeState
from schemas.seat import Seat

Blocks = Iterable[tuple[Cause, Mask]]


class RowRule(Constraint):
    def __init__(self, situation: Situation) -> None:
        self.view, self.pod, self.plane = situation.view, situation.pod, situation.plane
        self._clock = -1
        self._blocks: Blocks = ()

    def judge(self) -> Blocks:
        """Name exactly the rows that the rule refuses. Causes that eviction cannot cure come first."""
        raise NotImplementedError

    def blocks(self) -> Blocks:
        if self._clock != self.view.any_changes.clock:
            self._clock, self._blocks = self.view.any_changes.clock, list(self.judge())
        return self._blocks

    def refuses(self, state: NodeState, seat: Seat) -> Cause | None:
        for cause, blocked in self.blocks():
            if blocked[state.row]:
                return cause
        return None
