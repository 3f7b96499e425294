"""What the core answers, and the draft on which it tries things out."""

from dataclasses import dataclass, field
from types import TracebackType
from typing import Self

from scheduler.core.view import View
from schemas.ledger import Ceiling
from schemas.pod import Condition
from schemas.seat import Seat


@dataclass(frozen=True, kw_only=True)
class Plan:
    """Seats that are committed together or not at all, and what must still hold at that moment."""

    seats: dict[str, Seat | None] = field(default_factory=dict)  # None drops a hold.
    ceilings: tuple[Ceiling, ...] = ()
    guards: tuple[str, ...] = ()

    def __add__(self, other: "Plan") -> "Plan":
        return Plan(
            seats=self.seats | other.seats,
            ceilings=self.ceilings + other.ceilings,
            guards=self.guards + other.guards,
        )


@dataclass(frozen=True, kw_only=True)
class Wait:
    """Why the rest of a shape waits, and what should wake it."""

    condition: Condition
    wakes: tuple[str, ...] = ()
    alarm: float = 0
    rank: str = ""  # Replaces the rank of the shape's first pod.
    rest: float = 0  # Until then it is not decided again, whatever wakes it.


@dataclass(frozen=True)
class Decision:
    plans: tuple[Plan, ...] = ()  # Each builds on those before it.
    wait: Wait | None = None


class Draft:
    """Changes the view's seats for a while. Leaving the `with` block restores them."""

    def __init__(self, view: View) -> None:
        self.view = view
        self._undo: list[tuple[str, Seat | None]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.rollback(0)

    def seat(self, key: str, seat: Seat | None) -> None:
        self._undo.append((key, self.view.seats.get(key)))
        self.view.set_seat(key, seat)

    def adopt(self, plan: Plan) -> None:
        for key, seat in plan.seats.items():
            self.seat(key, seat)

    def checkpoint(self) -> int:
        return len(self._undo)

    def rollback(self, checkpoint: int) -> None:
        while len(self._undo) > checkpoint:
            self.view.set_seat(*self._undo.pop())
