"""Checks the scheduler's promises on what the ledger held. It trusts neither the core nor its ceilings."""

from collections.abc import Iterator

from scheduler.core.decide import waiting_pods
from scheduler.core.nodes import Plane
from scheduler.core.view import View
from schemas.recording import ReadStep, SeatChange
from schemas.seat import Seat, Stage

FORGOTTEN_AFTER_SECONDS = 300


class Promises:
    """Call `check` after the view has followed each step."""

    def __init__(self, view: View, now: float) -> None:
        self._view = view
        self._untold: dict[str, float] = {}  # Waiting pods that no round has had, oldest first.
        for key in sorted(view.pods):
            self._track(key, now)

    def check(self, step: ReadStep) -> Iterator[str]:
        view = self._view
        for key in dict.fromkeys(change.key for change in step.changes):
            self._track(key, step.at)
            if key in view.seats and key not in view.pods:
                yield f"{key} is gone, but keeps its room on {view.seats[key].node}"
        if step.round:
            for change in step.changes:
                if isinstance(change, SeatChange) and change.value and change.key in view.pods:
                    for breach in self._seat(change.key, view.seats.get(change.key)):
                        yield f"{view.pods[change.key].path} {breach}"
            for key in step.round.keys:
                self._untold.pop(key, None)
        while (
            self._untold and step.at - self._untold[key := next(iter(self._untold))] > FORGOTTEN_AFTER_SECONDS
        ):
            del self._untold[key]
            yield f"{view.pods[key].path} has waited {FORGOTTEN_AFTER_SECONDS} s without any decision"

    def _track(self, key: str, now: float) -> None:
        if any(not pod.condition.reason for pod in waiting_pods(self._view, [key])):
            self._untold.setdefault(key, now)
        else:
            self._untold.pop(key, None)

    def _seat(self, key: str, seat: Seat | None) -> Iterator[str]:
        if seat is None or seat.stage not in (Stage.RESERVED, Stage.HELD):
            return
        yield from self._room(seat)

    def _room(self, seat: Seat) -> Iterator[str]:
        state, plane = self._view.nodes[seat.node], Plane.NEXT if seat.stage is Stage.HELD else Plane.BOTH
        if state.node is None:
            yield f"was given node {seat.node}, which does not exist"
            return
        sizes = dict(state.node.allocatable)
        for vendor in {grant.vendor for grant in seat.grants}:
            for card in state.cards(vendor):
                sizes |= zip(card.counters, (card.memory_mib, card.cores, card.slots), strict=True)
        for name, amount in sorted(seat.amounts.items()):
            if amount and name in sizes and (used := state.used(name, plane)) > sizes[name]:
                yield f"overbooks {name} of {seat.node}: {used} of {sizes[name]}"
