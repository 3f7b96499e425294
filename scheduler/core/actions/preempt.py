"""Holds for a unit that preempts. The trial that sums them fails, and evicts nobody, below the minimum."""

from collections.abc import Mapping, Set
from dataclasses import replace

import msgspec

from scheduler.core.actions.holds import as_hold
from scheduler.core.actions.unit import Unit
from scheduler.core.constraints.base import Situation
from scheduler.core.constraints.pods.affinity import Affinity
from scheduler.core.constraints.pods.index import selects
from scheduler.core.constraints.pods.spread import TopologySpread
from scheduler.core.placement.attempt import Attempt
from scheduler.core.plan import Absence, Draft, Plan
from scheduler.core.reasons import Obstacles
from scheduler.core.victims.index import VictimIndex
from scheduler.core.victims.node_search import NodeSearch
from scheduler.core.victims.search import VictimSearch
from scheduler.core.view.node import Plane
from scheduler.core.view.view import View
from schemas.errors import InputError
from schemas.evictions import read_eviction_note
from schemas.pod import Pod
from schemas.seat import Seat, Stage

_MOST_VICTIMS_IN_ONE_ORDER = 256


class Preempt:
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
            situation = Situation(self._view, pod, self._view.request(pod), self._now, Plane.NEXT)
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
                situation = Situation(view, pod, view.request(pod), self._now, Plane.NEXT)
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


def outranks_any(view: View, pod: Pod) -> bool:
    return min(view.index(VictimIndex).priorities, default=pod.priority) < pod.priority


def preempt(
    draft: Draft, situation: Situation, *, standing: str, shape: str, spared: Set[str] = frozenset()
) -> Plan | Obstacles:
    """Hold room for a pod that fits nowhere now. The plan is in the draft."""
    view, pod = situation.view, situation.pod
    leaving = view.index(VictimIndex).terminating or view.preemptors
    if not outranks_any(view, pod) and not (leaving and pod.nominated):
        return Obstacles()
    if not view.policy.preemption:
        return Obstacles("it is turned off")
    if not pod.may_preempt:
        return Obstacles("the pod's preemptionPolicy is Never")
    search = NodeSearch(draft, situation)
    search.allowed.spared = spared
    survey = VictimSearch(search)
    if leaving and (node := _node_that_empties(search.attempt, survey)):
        return _hold(draft, search, node, frozenset(), standing, shape)
    # After a loss of the ledger, the victims on the nominated node may be half gone.
    seats = view.nodes[pod.nominated].seats.values() if pod.nominated in view.nodes else ()
    begun = any(seat.stage is Stage.TERMINATING for seat in seats)
    if choice := (begun and survey.least_harm([pod.nominated])) or survey.least_harm():
        return _hold(draft, search, choice.node, choice.victims, standing, shape)
    return survey.obstacles()


def _node_that_empties(attempt: Attempt, survey: VictimSearch) -> str:
    """Name a node on which the pods that are leaving anyway make room, the nominated one first."""
    nominated = attempt.view.nodes.get(attempt.pod.nominated)
    if nominated and nominated.node and isinstance(attempt.seat_on(nominated), Seat):
        return nominated.name
    seat = attempt.best_seat() if survey.may_need_nobody() else None
    return seat.node if seat else ""


def _hold(draft: Draft, search: NodeSearch, node: str, victims: Set[str], standing: str, shape: str) -> Plan:
    attempt, allowed = search.attempt, search.allowed
    charges, ceilings = allowed.budgets.booking(victims)
    with Absence(draft) as absence:
        absence.only(victims)
        seat = attempt.seat_on(draft.view.nodes[node])
        assert isinstance(seat, Seat)
        plan = attempt.plan(msgspec.structs.replace(seat, nominates=True, shared=seat.shared | charges))
    plan = as_hold(plan, attempt.pod.key, standing=standing, shape=shape, victims=victims)
    plan += Plan(ceilings=ceilings, guards=allowed.guards(victims))
    draft.adopt(plan)
    return plan


def renew(draft: Draft, situation: Situation, hold: Seat) -> Plan | None:
    """Put a lifted hold back if it is still good with its own victims. An empty plan changes nothing."""
    view, key = situation.view, situation.pod.key
    state = view.nodes.get(hold.node)
    present = {victim: view.seats[victim].stage for victim in hold.victims if victim in view.seats}
    running = {victim for victim, stage in present.items() if stage is Stage.BOUND}
    notes = (read_eviction_note(view.pods[victim]) for victim in running)
    if not (state and state.node and view.policy.preemption) or any(n and n.until > hold.at for n in notes):
        return None
    attempt = Attempt(replace(situation, plane=Plane.NEXT))
    with Absence(draft) as absence:
        absence.only(running)
        if not isinstance(seat := attempt.seat_on(state), Seat):
            return None
        # Two holds that each moved to the card that looks best beside the other would never come to rest.
        seat = attempt.seat_on_cards(state, hold.grants) or seat
        plan = attempt.plan(seat)
    # A victim that lingers must count again, for this hold and for all others.
    victims = tuple(victim for victim in hold.victims if present.get(victim) is not Stage.LINGERING)
    if (seat.grants, seat.amounts, victims) == (hold.grants, hold.amounts, hold.victims):
        draft.seat(key, hold)
        return Plan()
    moved = msgspec.structs.replace(
        hold, grants=seat.grants, amounts=seat.amounts, shared=hold.shared | seat.shared, victims=victims
    )
    draft.seat(key, moved)
    return plan + Plan(seats={key: moved})
