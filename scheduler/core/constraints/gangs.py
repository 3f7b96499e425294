"""Lets a gang's decisions rest on its members' seats."""

from collections.abc import Iterable
from typing import Self

from scheduler.core.constraints.base import Constraint, Situation
from schemas.gangs.membership import membership
from schemas.pod import Pod
from schemas.seat import Seat


class GangSeats(Constraint):
    @classmethod
    def of(cls, situation: Situation) -> Self | None:
        return None

    @staticmethod
    def seat_signals(pod: Pod, seat: Seat) -> Iterable[str]:
        return (member.gang.seats_signal,) if (member := membership(pod)) else ()
