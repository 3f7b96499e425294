"""Keeps every pod off all nodes while binds are paused."""

from typing import Self

from scheduler.core.constraints.base import Situation, Veto
from scheduler.core.pauses import binds_pause
from scheduler.core.reasons import Cause
from schemas.decisions import WAITING


class Paused(Veto):
    @classmethod
    def of(cls, situation: Situation) -> Self | None:
        pause = binds_pause(situation.view)
        return cls(Cause(pause.sentence, reason=WAITING)) if pause else None
