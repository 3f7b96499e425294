"""What the core answers, and the draft on which it tries things out."""

from collections.abc import Set
from dataclasses import dataclass, field
from types import TracebackType
from typing import Self

from scheduler.core.reasons import Wait
from scheduler.core.view.view import View
from schemas.ledger import WHOLE_ROAD, Ceiling, Lane
from schemas.seat import Seat


@dataclass(frozen=True, kw_only=True)
class Plan:
    """Seats that are committed together or not at all, and what must still hold at that moment."""

    seats: dict[str, Seat | None] = field(default_factory=dict)  # None drops a hold.
    ceilings: tuple[Ceiling, ...] = ()
    guards: tuple[str, ...] = ()

    def new_seats(self) -> list[Seat]:
        return [seat for seat in self.seats.values() if seat]

    def __add__(self, other: "Plan") -> "Plan":
        return Plan(
            seats=self.seats | other.seats,
            ceilings=self.ceilings + other.ceilings,
            guards=self.guards + other.guards,
        )


@dataclass(frozen=True)
class Decision:
    plans: tuple[Plan, ...] = ()  # Each builds on those before it.
    wait: Wait | None = None
    lane: Lane = WHOLE_ROAD  # The one that it was made in.


class Draft:
    """Changes the view's seats for a while. Leaving the `with` block restores them."""

    def __init__(self, view: View, lane: Lane = WHOLE_ROAD) -> None:
        self.view, self.lane = view, lane
        self._undo: list[tuple[str, Seat | None]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.rollback(0)

    def seat(self, key: str, seat: Seat | None) -> None:
        old = self.view.seats.get(key)
        if seat is None or seat is not old:
            self._undo.append((key, old))
            self.view.set_seat(key, seat)

    def adopt(self, plan: Plan) -> None:
        for key, seat in plan.seats.items():
            self.seat(key, seat)

    def without(self) -> "Absence":
        """Open a `with` block in which pods can be taken out."""
        return Absence(self)

    def checkpoint(self) -> int:
        return len(self._undo)

    def rollback(self, checkpoint: int) -> None:
        while len(self._undo) > checkpoint:
            self.view.set_seat(*self._undo.pop())


class Absence:
    """Keeps a changing set of pods out of the draft. Leaving the `with` block puts them back."""

    def __init__(self, draft: Draft) -> None:
        self._draft, self._checkpoint = draft, draft.checkpoint()
        self._out: dict[str, Seat] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self._draft.rollback(self._checkpoint)

    def only(self, keys: Set[str]) -> None:
        for key in self._out.keys() - keys:
            self._draft.seat(key, self._out.pop(key))
        for key in keys - self._out.keys():
            self._out[key] = self._draft.view.seats[key]
            self._draft.seat(key, None)
