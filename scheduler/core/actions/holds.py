"""How a unit treats the room that others hold: it respects higher holds, and displaces lower ones."""

from collections.abc import Collection, Iterable

import msgspec

from scheduler.core.fit.filters import fixed_causes
from scheduler.core.pending import PARTLY_BOUND, is_collecting
from scheduler.core.plan import Draft, Plan
from scheduler.core.reasons import Wait, earliest
from scheduler.core.victims.index import VictimIndex
from scheduler.core.view import counters, signals
from scheduler.core.view.node import Plane
from scheduler.core.view.view import View
from schemas.decisions import WAITING
from schemas.errors import InputError
from schemas.evictions import show_names
from schemas.gangs.membership import membership
from schemas.pod import Condition, Pod
from schemas.seat import Seat, Stage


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


def mark_lingering(draft: Draft, now: float) -> Plan:
    """Count in the `next` plane again the pods that should have ended by now. The plan is in the draft."""
    view = draft.view
    overdue = sorted(key for key, deadline in _deadlines(view).items() if deadline <= now)
    plan = Plan(
        seats={key: msgspec.structs.replace(view.seats[key], stage=Stage.LINGERING) for key in overdue}
    )
    draft.adopt(plan)
    return plan


def wait_for_room(view: View, holds: Iterable[Seat], unfit: Wait) -> Wait:
    """`unfit` says why the pods cannot be bound yet. They are also woken if their holds may be void."""
    holds = list(holds)
    nodes = sorted({hold.node for hold in holds})
    victims = {key for hold in holds for key in hold.victims if key in view.seats}
    others = (key for node in nodes for key in view.nodes[node].seats if key in view.preemptors)
    ending = (key for key in view.index(VictimIndex).terminating if view.seats[key].node in nodes)
    awaited = [view.pods[key].path for key in victims or {*others, *ending} if key in view.pods]
    who, verb = show_names(awaited) or "pods on other nodes", "has" if len(awaited) == 1 else "have"
    message = f"Room is held on {show_names(nodes)}, until {who} {verb} left."
    return Wait(
        condition=Condition(reason=WAITING, message=message),
        wakes=tuple(sorted({*unfit.wakes, signals.ROOM, *map(signals.seats_signal, nodes), *victims})),
        # Through a quota or a zone, a hold can rest on a pod of any node.
        alarm=earliest(unfit.alarm, *_deadlines(view).values()),
    )


def _deadlines(view: View) -> dict[str, float]:
    pods = filter(None, map(view.pods.get, view.index(VictimIndex).terminating))
    return {pod.key: (pod.deleted or 0) + view.policy.linger_seconds for pod in pods}


def holder_of(pod: Pod) -> str:
    return member.gang.title if (member := membership(pod)) else f"pod {pod.path}"


def cause_of(hold: Seat) -> str:
    if hold.nominates or not is_collecting(hold):
        return "preempting"
    return "partly bound" if hold.standing.partition(":")[2].startswith(PARTLY_BOUND) else "overdue"


def held_from(view: View, pod: Pod, standing: str) -> str:
    """Explain why cards that look free are not, if the pod's nodes have room that others collect."""
    ahead = [
        (hold.standing, key)
        for key, hold in view.holds.items()
        if hold.standing < standing and is_collecting(hold)
    ]
    if not ahead:
        return ""
    try:
        refusals = fixed_causes(view, view.request(pod))[0]
    except InputError:
        return ""
    for _, key in sorted(ahead):
        hold = view.holds[key]
        if refusals[view.nodes[hold.node].row] == 0 and key in view.pods:
            return f"Room is held for {holder_of(view.pods[key])}, which is {cause_of(hold)}."
    return ""
