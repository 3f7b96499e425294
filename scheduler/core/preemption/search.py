"""Chooses, among all nodes, the victims that do the least harm, and holds their room."""

from collections.abc import Set
from dataclasses import replace

import msgspec

from scheduler.core.attempt import Attempt
from scheduler.core.constraints.base import Situation
from scheduler.core.holds import as_hold
from scheduler.core.nodes import Plane
from scheduler.core.plan import Draft, Plan
from scheduler.core.preemption.node_search import NodeSearch
from scheduler.core.preemption.obstacles import Obstacles
from scheduler.core.preemption.roster import Roster
from scheduler.core.preemption.sets import Absence
from scheduler.core.preemption.survey import Survey
from scheduler.core.view import View
from schemas.evictions import read_eviction_note
from schemas.pod import Pod
from schemas.seat import Seat, Stage


def outranks_any(view: View, pod: Pod) -> bool:
    return min(view.index(Roster).priorities, default=pod.priority) < pod.priority


def preempt(
    draft: Draft, situation: Situation, *, standing: str, shape: str, spared: Set[str] = frozenset()
) -> Plan | Obstacles:
    """Hold room for a pod that fits nowhere now. The plan is in the draft."""
    view, pod = situation.view, situation.pod
    leaving = view.index(Roster).terminating or view.preemptors
    if not outranks_any(view, pod) and not (leaving and pod.nominated):
        return Obstacles()
    if not view.policy.preemption:
        return Obstacles("it is turned off")
    if not pod.may_preempt:
        return Obstacles("the pod's preemptionPolicy is Never")
    search = NodeSearch(draft, situation)
    search.limits.spared = spared
    survey = Survey(search)
    if leaving and (node := _node_that_empties(search.attempt, survey)):
        return _hold(draft, search, node, frozenset(), standing, shape)
    # After a loss of the ledger, the victims on the nominated node may be half gone.
    seats = view.nodes[pod.nominated].seats.values() if pod.nominated in view.nodes else ()
    begun = any(seat.stage is Stage.TERMINATING for seat in seats)
    if choice := (begun and survey.least_harm([pod.nominated])) or survey.least_harm():
        return _hold(draft, search, choice.node, choice.victims, standing, shape)
    return survey.obstacles()


def _node_that_empties(attempt: Attempt, survey: Survey) -> str:
    """Name a node on which the pods that are leaving anyway make room, the nominated one first."""
    nominated = attempt.view.nodes.get(attempt.pod.nominated)
    if nominated and nominated.node and isinstance(attempt.seat_on(nominated), Seat):
        return nominated.name
    seat = attempt.best_seat() if survey.may_need_nobody() else None
    return seat.node if seat else ""


def _hold(draft: Draft, search: NodeSearch, node: str, victims: Set[str], standing: str, shape: str) -> Plan:
    attempt, limits = search.attempt, search.limits
    charges, ceilings = limits.budgets.booking(victims)
    with Absence(draft) as absence:
        absence.only(victims)
        seat = attempt.seat_on(draft.view.nodes[node])
        assert isinstance(seat, Seat)
        plan = attempt.plan(msgspec.structs.replace(seat, nominates=True, shared=seat.shared | charges))
    plan = as_hold(plan, attempt.pod.key, standing=standing, shape=shape, victims=victims)
    plan += Plan(ceilings=ceilings, guards=limits.guards(victims))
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
