"""A lone pod and the SLA. Once overdue, it is decided as a gang of one."""

from collections.abc import Sequence, Set

import msgspec

from scheduler.core.actions.holds import LiftedHolds, held_from, mark_lingering, wait_for_room
from scheduler.core.actions.messages import failures_in_words, noted, remarked
from scheduler.core.actions.pipeline import schedule
from scheduler.core.actions.preempt import preempt, renew
from scheduler.core.actions.unit import alone, is_shunned_by_all, singling_terms
from scheduler.core.constraints.base import Situation
from scheduler.core.pending import (
    PendingIndex,
    is_collecting,
    rank_of,
    shape_of,
    solo_shape,
    standing_of,
    waiting_pods,
)
from scheduler.core.placement.attempt import Attempt
from scheduler.core.placement.explain import explain
from scheduler.core.plan import Decision, Draft, Plan
from scheduler.core.reasons import Wait
from scheduler.core.sla import NO_SLA, lone_sla, turn_at
from scheduler.core.view.view import View
from schemas.decisions import REFUSED
from schemas.errors import InputError
from schemas.gangs.membership import membership
from schemas.pod import Condition, Pod
from schemas.seat import Seat

_MOST_PLANS = 64


def decide_with_sla(draft: Draft, pod: Pod, now: float) -> Decision:
    view = draft.view
    sla, hold = lone_sla(pod, view.policy), view.holds.get(pod.key)
    if sla is NO_SLA and not view.holds:
        return decide_pod(draft, pod, now)
    unit, turn = alone(pod, solo_shape(pod), view.policy, now)
    if turn.holds or (hold and is_collecting(hold)):
        bid, standing = schedule(draft, unit, now), unit.standing
        # A pod that gains or loses a hold moves to another shape, and is told why it waits from there.
        stays = not bid.reserved and (hold is None) == (not bid.holds)
        decision = Decision(bid.plans, failures_in_words([bid], named=False) if stays else None)
    else:
        decision, standing = decide_pod(draft, pod, now), standing_of(pod, view.policy)
    if decision.wait:
        remarks = held_from(view, pod, standing), sla.complaint
        after, wakes = " ".join(filter(None, remarks)), [pod.key] if hold else []
        return Decision(decision.plans, remarked(decision.wait, after=after, wakes=wakes, alarm=turn.ends))
    if sla.complaint and pod.key in view.seats and pod.key not in view.holds:
        return Decision((noted(decision.plans[0], sla.complaint),))
    return decision


def decide_pod(draft: Draft, pod: Pod, now: float) -> Decision:
    """Decide one pod, and leave the plans in the draft."""
    view = draft.view
    try:
        request = view.request(pod)
    except InputError as error:
        plans = (Plan(seats={pod.key: None}),) if pod.key in view.holds else ()
        return Decision(plans, Wait(condition=Condition(reason=REFUSED, message=f"{error}.")))
    lifted = LiftedHolds(draft, [pod.key], standing_of(pod, view.policy))
    attempt, hold = Attempt(Situation(view, pod, request, now)), lifted.own.get(pod.key)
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


def stray_holds(view: View, first: Pod) -> dict[str, Seat | None]:
    """A pod waits in its hold's shape. So the hold must follow one that joins or leaves a gang."""
    if first.key not in view.holds and not membership(first):
        return {}
    claimed = view.holds[first.key].shape if first.key in view.holds else shape_of(first, view.policy)
    strays: dict[str, Seat | None] = {}
    for pod in waiting_pods(view, sorted(key for key, hold in view.holds.items() if hold.shape == claimed)):
        if (shape := member.gang.shape if (member := membership(pod)) else solo_shape(pod)) != claimed:
            strays[pod.key] = msgspec.structs.replace(view.holds[pod.key], shape=shape)
    return strays


def pass_over(draft: Draft, pod: Pod, wait: Wait, now: float) -> Decision:
    """Try the pods of the shape that may fare better than the one that must wait."""
    view, plans = draft.view, list[Plan]()
    deadline = lone_sla(pod, view.policy).deadline
    if deadline is None and not singling_terms(view, pod):
        return Decision(wait=wait)
    replicas = view.index(PendingIndex).without_seat(shape_of(pod, view.policy))
    due: set[int] = set()  # The times of creation of the replicas whose turn it is to hold room.
    if deadline is not None:
        births = {replica.created for replica in replicas}
        turns = {created: turn_at(deadline - pod.created + created, now, view.policy) for created in births}
        due = {created for created, turn in turns.items() if turn.holds}
        wait = remarked(wait, alarm=min(turn.ends for turn in turns.values()))
    others = _may_fare_better(view, pod, replicas, due)
    others.sort(key=lambda each: rank_of(each, view.policy), reverse=True)
    while others and len(plans) < _MOST_PLANS:
        pod = others.pop()
        decision = decide_with_sla(draft, pod, now)
        plans += decision.plans
        if decision.wait:
            wait = remarked(wait, wakes=decision.wait.wakes, alarm=decision.wait.alarm)
            others = _may_fare_better(view, pod, others, due)
    return Decision(tuple(plans), None if others else wait)


def _may_fare_better(view: View, failed: Pod, replicas: Sequence[Pod], due: Set[int]) -> list[Pod]:
    """Return the replicas that may hold room while the failed one may not, or that fewer pods shun."""
    terms = singling_terms(view, failed)
    luckier = set() if failed.created in due else due
    if not (terms or luckier):
        return []
    return [pod for pod in replicas if pod.created in luckier or not is_shunned_by_all(view, terms, pod)]
