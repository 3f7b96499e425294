"""The decision for a pod that belongs to no gang."""

from scheduler.core.attempt import Attempt
from scheduler.core.constraints.base import Situation
from scheduler.core.explain import explain
from scheduler.core.holds import LiftedHolds
from scheduler.core.plan import Decision, Draft, Plan, Wait
from scheduler.core.preemption.leaving import mark_lingering, wait_for_room
from scheduler.core.preemption.search import preempt, renew
from scheduler.core.queueing import solo_shape, standing_of
from schemas.decisions import REFUSED
from schemas.errors import InputError
from schemas.pod import Condition, Pod
from schemas.seat import Seat


def decide_pod(draft: Draft, pod: Pod, now: float) -> Decision:
    """Decide one pod, and leave the plans in the draft."""
    view = draft.view
    try:
        demand = view.demand(pod)
    except InputError as error:
        plans = (Plan(seats={pod.key: None}),) if pod.key in view.holds else ()
        return Decision(plans, Wait(condition=Condition(reason=REFUSED, message=f"{error}.")))
    lifted = LiftedHolds(draft, [pod.key], standing_of(pod, view.policy))
    attempt, hold = Attempt(Situation(view, pod, demand, now)), lifted.own.get(pod.key)
    if seat := _seat_on_held_node(attempt, hold) or attempt.best_seat():
        plan = attempt.plan(seat)
        draft.adopt(plan)
        return Decision((lifted.settle(plan),))
    return _make_room(draft, attempt, lifted)


def _seat_on_held_node(attempt: Attempt, hold: Seat | None) -> Seat | None:
    state = attempt.view.nodes.get(hold.node) if hold else None
    seat = attempt.seat_on(state) if state and state.node else None
    return seat if isinstance(seat, Seat) else None


def _make_room(draft: Draft, attempt: Attempt, lifted: LiftedHolds) -> Decision:
    view, pod, situation = draft.view, attempt.pod, attempt.situation
    lingering, hold = mark_lingering(draft, situation.now), lifted.own.get(pod.key)
    if hold and hold.nominates:
        unfit = explain(attempt)
        if (kept := renew(draft, situation, hold)) is not None:
            wait = wait_for_room(view, [view.holds[pod.key]], unfit)
            return Decision(_plans(lingering, lifted.settle(kept)), wait)
    outcome = preempt(draft, situation, standing=standing_of(pod, view.policy), shape=solo_shape(pod))
    if isinstance(outcome, Plan):
        # Its hold moves the pod to a shape of its own, which is decided next and then says why it waits.
        return Decision(_plans(lingering, lifted.settle(outcome)))
    wait = outcome.added_to(explain(attempt))
    return Decision(_plans(lingering, lifted.settle(Plan(seats=dict.fromkeys(lifted.own)))), wait)


def _plans(*plans: Plan) -> tuple[Plan, ...]:
    return tuple(plan for plan in plans if plan.seats)
