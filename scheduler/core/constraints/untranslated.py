"""Holds back a pod that asks for a GPU in another scheduler's words, since it would run without one."""

from typing import Self

from scheduler.core.constraints.base import Constraint, Situation
from scheduler.core.reasons import Cause
from scheduler.core.view.node import NodeState
from schemas.decisions import REFUSED
from schemas.dialects import foreign_request
from schemas.seat import Seat


class Untranslated(Constraint):
    def __init__(self, field: str) -> None:
        self._cause = Cause(
            f"{field} was not rewritten into HAMi's resources when the pod was created. Check that "
            "`allot webhook` runs and is registered for this namespace, then create the pod again.",
            reason=REFUSED,
        )

    @classmethod
    def of(cls, situation: Situation) -> Self | None:
        field = foreign_request(situation.pod, situation.view.vendors)
        return cls(field) if field else None

    def veto(self) -> Cause | None:
        return self._cause

    def refuses(self, state: NodeState, seat: Seat) -> Cause | None:
        return self._cause
