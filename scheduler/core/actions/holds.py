"""Holds: how a unit treats those of others, and the pods on their way out that its own wait for."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

import msgspec

from scheduler.core.actions.trial import Action, Outcome, try_unit
from scheduler.core.actions.unit import Unit
from scheduler.core.plan import Draft, Plan
from scheduler.core.reasons import Wait, earliest
from scheduler.core.victims.overview import VictimOverview
from scheduler.core.view import counters, signals
from scheduler.core.view.node import Plane
from scheduler.core.view.view import View
from schemas.decisions import WAITING
from schemas.evictions import show_names
from schemas.gangs.membership import membership
from schemas.ledger import Ceiling
from schemas.node import node_signal
from schemas.pod import Condition, Pod
from schemas.seat import Seat, Stage

Yields = Callable[[str, Seat], bool]


class LiftedHolds:
    """Takes a unit's own holds, and those of lower standing, out of the draft while the unit is decided."""

    def __init__(
        self, draft: Draft, own: Collection[str], standing: str, yields: Yields | None = None
    ) -> None:
        """`yields` says which holds of others give way, if not just those of lower standing."""
        self._draft = draft
        holds = draft.view.holds
        self.own: dict[str, Seat] = {}
        self._lower: dict[str, Seat] = {}
        if not holds:
            return
        self.own = {key: holds[key] for key in own if key in holds}
        for key in self.own:
            draft.seat(key, None)
        lower = (
            (seat.standing, key)
            for key, seat in holds.items()
            if not seat.move and (yields(key, seat) if yields else seat.standing > standing)
        )
        self._lower = {key: holds[key] for _, key in sorted(lower)}
        for key in self._lower:
            draft.seat(key, None)

    def settle(self, plan: Plan) -> Plan:
        """Complete the unit's plan, which is in the draft, and put back the holds that it leaves room for.

        An old hold that the plan does not renew is dropped, and so is a lower one that no longer fits.
        """
        if self.own:
            seats = dict.fromkeys(self.own) | plan.seats
            changed = {key: seat for key, seat in seats.items() if seat != self.own.get(key)}
            # Holds that stay as they are displace no others: those would be taken again, round after round.
            plan = replace(plan, seats=changed) if changed else Plan()
        if not self._lower:
            return plan
        limits: dict[str, int] = {}
        for ceiling in plan.ceilings:
            limits[ceiling.counter] = min(ceiling.limit, limits.get(ceiling.counter, ceiling.limit))
        taken = {victim for seat in plan.new_seats() for victim in seat.victims}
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
        state = view.nodes[seat.node]
        used = {counters.in_ledger(seat.node, name): state.used(name, Plane.NEXT) for name in seat.amounts}
        used |= {name: view.shared(name, Plane.NEXT) for name in seat.shared}
        return any(amount > limits.get(counter, amount) for counter, amount in used.items())


def holder_of(pod: Pod) -> str:
    return member.gang.title if (member := membership(pod)) else f"pod {pod.path}"


def try_without(action: Action, seats: Mapping[str, Seat]) -> Outcome:
    """Try the unit as if these seats took none of their nodes' room. In quotas and rules they still count."""
    if not seats:
        return try_unit(action)
    draft, taken = action.draft, Counter[str]()
    for key, seat in seats.items():
        taken.update({counters.in_ledger(seat.node, name): amount for name, amount in seat.amounts.items()})
        draft.seat(key, msgspec.structs.replace(seat, amounts={}))
    outcome = try_unit(action)
    draft.adopt(Plan(seats=dict(seats)))
    if outcome.plan:
        raised = (
            msgspec.structs.replace(each, limit=each.limit + taken[each.counter])
            for each in outcome.plan.ceilings
        )
        outcome.plan = replace(outcome.plan, ceilings=tuple(raised))
    return outcome


def at_least_the_use(view: View, ceiling: Ceiling) -> Ceiling:
    """Where the draft exceeds a ceiling in the *next* plane, demand only that nobody else adds to it."""
    node, name = counters.from_ledger(ceiling.counter)
    used = view.nodes[node].used(name, Plane.NEXT) if node else view.shared(name, Plane.NEXT)
    return msgspec.structs.replace(ceiling, limit=max(ceiling.limit, used))


def as_hold(plan: Plan, key: str, unit: Unit, victims: Collection[str] = ()) -> Plan:
    """Complete a plan that an attempt in the `next` plane made for the pod with this key."""
    seat = plan.seats[key]
    assert seat
    hold = msgspec.structs.replace(
        seat, standing=unit.standing, shape=unit.shape, victims=tuple(sorted(victims))
    )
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


def wait_for_room(view: View, holds: Collection[Seat]) -> Wait:
    """Name the pods that a preemptor waits for. It is also woken if its holds may be void."""
    nodes = sorted({hold.node for hold in holds})
    victims = {key for hold in holds for key in hold.victims if key in view.seats}
    others = (key for node in nodes for key in view.nodes[node].seats if key in view.preemptors)
    ending = (key for key in view.index(VictimOverview).terminating if view.seats[key].node in nodes)
    awaited = [view.pods[key].path for key in victims or {*others, *ending} if key in view.pods]
    who, verb = show_names(awaited) or "pods on other nodes", "has" if len(awaited) == 1 else "have"
    end = f"{who} {verb} left"
    if not awaited and view.claims.leaving and any(hold.claims for hold in holds):
        end = "kube-controller-manager has freed the ResourceClaims of pods that are gone"
    return Wait(
        condition=Condition(reason=WAITING, message=f"Room is held on {show_names(nodes)}, until {end}."),
        wakes=frozenset(
            {signals.ROOM, *map(signals.seats_signal, nodes), *map(node_signal, nodes), *victims}
        ),
        alarm=next_lingering(view),
    )


def next_lingering(view: View) -> float:
    """Return when a terminating pod next runs out of time. Through a quota or a zone, any can matter."""
    return earliest(*_deadlines(view).values())


def _deadlines(view: View) -> dict[str, float]:
    pods = filter(None, map(view.pods.get, view.index(VictimOverview).terminating))
    return {pod.key: (pod.deleted or 0) + view.policy.linger_seconds for pod in pods}
