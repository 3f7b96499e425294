"""Holds for a unit that preempts. The trial that sums them fails, and evicts nobody, below the minimum."""

from collections.abc import Mapping

import msgspec

from scheduler.core.attempt import Attempt
from scheduler.core.constraints.affinity import Affinity
from scheduler.core.constraints.base import Situation
from scheduler.core.constraints.pod_sets import selects
from scheduler.core.constraints.spread import TopologySpread
from scheduler.core.gangs.unit import Unit
from scheduler.core.holds import as_hold
from scheduler.core.nodes import Plane
from scheduler.core.plan import Draft, Plan
from scheduler.core.preemption.obstacles import Obstacles
from scheduler.core.preemption.search import outranks_any, preempt, renew
from schemas.errors import InputError
from schemas.pod import Pod
from schemas.seat import Seat

_MOST_VICTIMS_IN_ONE_ORDER = 256


class Evictor:
    def __init__(self, draft: Draft, unit: Unit, old: Mapping[str, Seat], now: float) -> None:
        """`old` are the unit's holds, which are lifted."""
        self._draft, self._view, self._unit, self._now = draft, draft.view, unit, now
        self._old = {key: hold for key, hold in old.items() if hold.nominates}
        self._spared: set[str] = set()
        self.obstacles = Obstacles()

    def may_help(self) -> bool:
        pods = [self._view.pods[member.key] for member in self._unit.waiting]
        return bool(self._old or any(pod.nominated for pod in pods)) or outranks_any(
            self._view, self._ranked(pods[0])
        )

    def precedence(self, key: str) -> int:
        """Old holds come first, and of those the ones whose victims the others count on."""
        hold = self._old.get(key)
        return 2 if hold is None else 0 if hold.victims else 1

    def hold(self, pod: Pod) -> Plan | None:
        draft, unit, pod = self._draft, self._unit, self._ranked(pod)
        try:
            situation = Situation(self._view, pod, self._view.demand(pod), self._now, Plane.NEXT)
        except InputError:
            return None
        if pod.key in self._old and (plan := renew(draft, situation, self._old[pod.key])):
            kept = msgspec.structs.replace(self._view.holds[pod.key], standing=unit.standing)
            draft.seat(pod.key, kept)
            return plan + Plan(seats={pod.key: kept})
        attempt = Attempt(situation)
        if pod.may_preempt and self._view.policy.preemption and (seat := attempt.best_seat()):
            plan = attempt.plan(msgspec.structs.replace(seat, nominates=True))
            draft.adopt(plan := as_hold(plan, pod.key, standing=unit.standing, shape=unit.shape))
            return plan
        outcome = preempt(draft, situation, standing=unit.standing, shape=unit.shape, spared=self._spared)
        if isinstance(outcome, Plan):
            return outcome
        # Only the first failure is told, but what would cure the others wakes too.
        told, other = (self.obstacles, outcome) if self.obstacles.text else (outcome, self.obstacles)
        told.wakes |= other.wakes
        told.wake_at(other.alarm)
        self.obstacles = told
        return None

    def spare_needed(self, plan: Plan) -> bool:
        """Spare from now on the victims without which a member's affinity or spread fails. Say if any are.

        Each member was judged before those after it chose their victims.
        """
        view, needed = self._view, set[str]()
        holds = [(view.pods[key], hold) for key, hold in plan.seats.items() if hold]
        if not any(pod.rules.affinity or pod.rules.spread for pod, _ in holds):
            return False
        victims = {victim for _, hold in holds for victim in hold.victims if victim in view.seats}
        with Draft(view) as draft:
            for key in (*plan.seats, *victims):
                draft.seat(key, None)
            for pod, hold in holds:
                situation = Situation(view, pod, view.demand(pod), self._now, Plane.NEXT)
                rules = (Affinity(situation), *filter(None, [TopologySpread.of(situation)]))
                if any(rule.refuses(view.nodes[hold.node], hold) for rule in rules):
                    sets = [each.pods for each in pod.rules.affinity + pod.rules.spread]
                    needed |= {v for v in victims if any(selects(view, pods, view.pods[v]) for pods in sets)}
                draft.seat(pod.key, msgspec.structs.replace(hold, victims=()))
                victims.difference_update(hold.victims)
        self._spared |= needed
        return bool(needed)

    def pooled(self, plan: Plan) -> Plan:
        """Give all victims to one hold. They are then one order, which evicts none if one is refused."""
        holds = {key: seat for key, seat in plan.seats.items() if seat and seat.victims}
        victims = tuple(sorted({victim for hold in holds.values() for victim in hold.victims}))
        if len(holds) < 2 or len(victims) > _MOST_VICTIMS_IN_ONE_ORDER:
            return plan
        first = next(iter(holds))
        seats = {
            key: msgspec.structs.replace(hold, victims=victims * (key == first))
            for key, hold in holds.items()
        }
        self._draft.adopt(change := Plan(seats=dict(seats)))
        return plan + change

    def _ranked(self, pod: Pod) -> Pod:
        unit = self._unit
        return msgspec.structs.replace(
            pod, priority=unit.priority, may_preempt=pod.may_preempt and unit.may_preempt
        )
