"""Reserves room that is free now."""

from collections.abc import Hashable, Mapping
from dataclasses import replace

from scheduler.core.actions.trial import Action, Failure, Outcome, added_to_first
from scheduler.core.actions.unit import Unit
from scheduler.core.placement.attempt import Attempt
from scheduler.core.placement.explain import explain
from scheduler.core.plan import Draft, Plan
from scheduler.core.reasons import NO_WAIT, Wait
from scheduler.core.view.columns import Mask
from scheduler.core.view.node import Plane
from scheduler.core.view.view import View
from schemas.decisions import REFUSED
from schemas.errors import InputError
from schemas.pod import Pod
from schemas.seat import Seat


class Allocate(Action):
    plane = Plane.BOTH

    def __init__(self, draft: Draft, unit: Unit, old_holds: Mapping[str, Seat], now: float) -> None:
        super().__init__(draft, unit, old_holds, now)
        self._explained: set[Hashable] = set()

    def precedence(self, key: str) -> int:
        """A member that holds room goes first, before another takes it."""
        return 0 if key in self.old_holds else 1

    def place(self, pod: Pod, within: Mask | None) -> Plan | Wait:
        try:
            attempt = Attempt(self.situation(pod, within))
        except InputError:
            return self._why_once(pod, within)
        hold = self.old_holds.get(pod.key)
        if seat := (_seat_at(attempt, hold) if hold else None) or attempt.best_seat():
            return reserve(self.draft, attempt, seat)
        return self._why_once(pod, within)

    def conclude(self, outcome: Outcome, unfit: list[Failure]) -> list[Failure]:
        if outcome.plan or not outcome.failures:
            return []
        first, *others = outcome.failures
        told = [each for each in others if each.wait.condition.message]
        return added_to_first(
            [first, *told], *(each.wait for each in others if not each.wait.condition.message)
        )

    def why(self, pod: Pod, within: Mask | None = None) -> Wait:
        """Say why a pod that found no place cannot be bound now."""
        try:
            situation = self.situation(pod, within)
            wait, other = explain(Attempt(situation)), situation.request.otherwise
            if other:
                by_claim = explain(Attempt(replace(situation, request=other)))
                wait = wait.plus(Wait.saying("By a ResourceClaim:"), by_claim)
            return wait
        except InputError as error:
            return Wait.saying(f"{error}.", REFUSED)

    def _why_once(self, pod: Pod, within: Mask | None) -> Wait:
        """An explanation costs several attempts, so none is made that nobody would read."""
        if self.unit.moves_when_held or self.is_quiet:
            return NO_WAIT
        case = (kind_of_request(self.view, pod), None if within is None else within.tobytes())
        if case in self._explained:
            return NO_WAIT
        self._explained.add(case)
        return self.why(pod, within)


def _seat_at(attempt: Attempt, hold: Seat) -> Seat | None:
    """The replacement of a moved pod takes the very cards, or it could go back to those that were freed."""
    seat = attempt.seat_on_node(hold.node)
    if seat and hold.move and _sizes(seat) == _sizes(hold):
        return attempt.seat_on_cards(attempt.view.nodes[hold.node], hold) or seat
    return seat


def _sizes(seat: Seat) -> list[tuple[int, str, int, int]]:
    return [(grant.container, grant.vendor, grant.memory_mib, grant.cores) for grant in seat.grants]


def reserve(draft: Draft, attempt: Attempt, seat: Seat) -> Plan:
    plan = attempt.plan(seat)
    draft.adopt(plan)
    return plan


def kind_of_request(view: View, pod: Pod) -> Hashable:
    """Return a value that is equal for pods that one explanation serves."""
    try:
        return view.request(pod), pod.rules
    except InputError as error:
        return str(error)
