"""How a unit treats the room that others hold: it respects higher holds, and displaces lower ones."""

from collections.abc import Collection

import msgspec

from scheduler.core import counters
from scheduler.core.nodes import Plane
from scheduler.core.plan import Draft, Plan
from schemas.seat import Seat


class LiftedHolds:
    """Takes a unit's own holds, and those of lower standing, out of the draft while the unit is decided."""

    def __init__(self, draft: Draft, own: Collection[str], standing: str) -> None:
        self._draft = draft
        holds = draft.view.holds
        self.own = {key: holds[key] for key in own if key in holds}
        lower = ((seat.standing, key) for key, seat in holds.items() if seat.standing > standing)
        self._lower = {key: holds[key] for _, key in sorted(lower) if key not in self.own}
        for key in (*self.own, *self._lower):
            draft.seat(key, None)

    def settle(self, plan: Plan) -> Plan:
        """Put back the holds that the plan, already in the draft, leaves room for. Return it with the rest.

        The unit's own holds stay unless the plan replaces or drops them.
        """
        for key, seat in self.own.items():
            if key not in plan.seats:
                self._draft.seat(key, seat)
        if not self._lower:
            return plan
        limits: dict[str, int] = {}
        for ceiling in plan.ceilings:
            limits[ceiling.counter] = min(ceiling.limit, limits.get(ceiling.counter, ceiling.limit))
        taken = {victim for seat in plan.seats.values() if seat for victim in seat.victims}
        displaced: dict[str, Seat | None] = {}
        for key, seat in self._lower.items():
            before = self._draft.checkpoint()
            self._draft.seat(key, seat)
            if taken.intersection(seat.victims) or self._exceeds(seat, limits):
                self._draft.rollback(before)
                displaced[key] = None
        return Plan(seats=displaced) + plan

    def _exceeds(self, seat: Seat, limits: dict[str, int]) -> bool:
        view = self._draft.view
        used = {
            counters.in_ledger(seat.node, name): view.nodes[seat.node].next[name] for name in seat.amounts
        }
        used |= {name: view.shared(name, Plane.NEXT) for name in seat.shared}
        return any(amount > limits.get(counter, amount) for counter, amount in used.items())


def as_hold(plan: Plan, key: str, *, standing: str, shape: str, victims: Collection[str] = ()) -> Plan:
    """Complete a plan that an attempt in the `next` plane made for the pod with this key."""
    seat = plan.seats[key]
    assert seat
    hold = msgspec.structs.replace(seat, standing=standing, shape=shape, victims=tuple(sorted(victims)))
    # A victim's key is touched when it is flagged, so rival preemptors cannot share one.
    return plan + Plan(seats={key: hold}, guards=hold.victims)
