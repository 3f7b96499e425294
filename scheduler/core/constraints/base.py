"""What a rule must answer when it depends on more than the node's own counters."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from scheduler.core.reasons import Cause
from scheduler.core.view.columns import Ints, Mask
from scheduler.core.view.node import NodeState, Plane
from scheduler.core.view.request import PodRequest
from scheduler.core.view.view import View
from schemas.ledger import WHOLE_ROAD, Ceiling, Lane
from schemas.pod import Pod
from schemas.seat import Grant, Seat
from schemas.vendors import Vendors

Blocks = Iterable[tuple[Cause, Mask]]


@dataclass(slots=True, eq=False)
class Situation:
    """One pod, and all that an attempt to place it depends on."""

    view: View
    pod: Pod
    request: PodRequest
    now: float
    plane: Plane = Plane.BOTH
    within: Mask | None = None  # The allowed nodes, if not all are.
    lane: Lane = WHOLE_ROAD


class Constraint:
    """Made for one attempt to place one pod. Each answer is from the view at the time of the call."""

    has_preferences = False
    scales_penalties = True  # A node's penalty depends on which others are candidates.

    @classmethod
    def of(cls, situation: Situation) -> Self | None:
        """Return None, and quickly, if the rule has nothing to say about this pod."""
        raise NotImplementedError

    @staticmethod
    def shared_amounts(pod: Pod, grants: Sequence[Grant], vendors: Vendors) -> dict[str, int]:
        """Return what any pod's seat adds to counters that span nodes. Freeing one touches its name."""
        return {}

    @staticmethod
    def seat_signals(pod: Pod, seat: Seat) -> Iterable[str]:
        """Name the signals that any pod's seat touches when it comes, goes or changes."""
        return ()

    def veto(self) -> Cause | None:
        """Return a cause that rules out every node. Its text is the whole message."""
        return None

    def blocks(self) -> Iterable[tuple[Cause, Mask]]:
        """Rule out nodes by row."""
        return ()

    def refuses(self, state: NodeState, seat: Seat) -> Cause | None:
        """Judge one seat exactly. It must refuse whatever `veto` or `blocks` would."""
        return None

    def heeds_other_pods(self) -> bool:
        """Say whether what `refuses` answers may depend on other pods' seats, or on the cards chosen."""
        return type(self).refuses is not Constraint.refuses

    def penalties(self, candidates: Mask) -> Ints:
        """With `has_preferences`: how much the pod dislikes each row. Their sum outranks the node policy."""
        raise NotImplementedError

    def complete(self, seat: Seat) -> Seat:
        """Add the rule's own choices to the seat that was chosen."""
        return seat

    def ceilings(self, seat: Seat) -> Iterable[Ceiling]:
        return ()

    def guards(self, seat: Seat) -> Iterable[str]:
        """Name the signals that must be untouched for the seat to still be right at the commit."""
        return ()

    def watches(self) -> Iterable[str]:
        """Name the signals that could make the rule veto a pod that waits for another cause."""
        return ()


class Veto(Constraint):
    """A rule that exists for a pod only if it keeps it off every node."""

    def __init__(self, cause: Cause) -> None:
        self._cause = cause

    def veto(self) -> Cause:
        return self._cause

    def refuses(self, state: NodeState, seat: Seat) -> Cause:
        return self._cause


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
