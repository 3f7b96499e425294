"""The decision for a pod that belongs to no gang."""

from scheduler.core.attempt import Attempt
from scheduler.core.constraints.base import Situation
from scheduler.core.explain import explain
from scheduler.core.holds import LiftedHolds
from scheduler.core.plan import Decision, Draft, Plan, Wait
from scheduler.core.queueing import standing_of
from schemas.decisions import REFUSED
from schemas.errors import InputError
from schemas.pod import Condition, Pod


def decide_pod(draft: Draft, pod: Pod, now: float) -> Decision:
    """Decide one pod, and leave the plans in the draft."""
    view = draft.view
    try:
        demand = view.demand(pod)
    except InputError as error:
        plans = (Plan(seats={pod.key: None}),) if pod.key in view.holds else ()
        return Decision(plans, Wait(condition=Condition(reason=REFUSED, message=f"{error}.")))
    lifted = LiftedHolds(draft, [pod.key], standing_of(pod, view.policy))
    attempt = Attempt(Situation(view, pod, demand, now))
    if seat := attempt.best_seat():
        plan = attempt.plan(seat)
        draft.adopt(plan)
        return Decision((lifted.settle(plan),))
    return Decision(wait=explain(attempt))
