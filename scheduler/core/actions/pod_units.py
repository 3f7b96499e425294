"""The decision for a pod that belongs to no gang: a unit of one, in a shape with its replicas."""

import math
from collections.abc import Mapping, Sequence, Set

import msgspec

from scheduler.core.actions.backfill import end_if_bound, job_signals
from scheduler.core.actions.messages import failures_in_words, held_from, noted
from scheduler.core.actions.pipeline import schedule
from scheduler.core.actions.stand_aside import odd_replicas
from scheduler.core.actions.unit import is_shunned_by_all, singling_terms, unit_of_pod
from scheduler.core.pending import PendingIndex, rank_of, shape_of, solo_shape, waiting_pods
from scheduler.core.plan import Decision, Draft, Plan
from scheduler.core.reasons import Wait
from scheduler.core.sla import lone_sla, turn_at
from scheduler.core.view.view import View
from schemas.gangs.membership import membership
from schemas.pod import Pod
from schemas.seat import Seat

_MOST_PLANS = 64


def decide_pod(draft: Draft, pod: Pod, now: float) -> Decision:
    """Decide one pod, and leave the plans in the draft."""
    view = draft.view
    sla, old_hold = lone_sla(pod, view.policy), view.holds.get(pod.key)
    turn = turn_at(sla.deadline, now, view.policy)
    unit = unit_of_pod(pod, solo_shape(pod), turn)
    unit.moves_when_held = old_hold is None
    result = schedule(draft, unit, now)
    if result.reserved:
        return Decision((noted(result.plans[0], sla.complaint),) if sla.complaint else result.plans)
    if bool(old_hold) != bool(result.holds):
        # A pod that gains or loses a hold moves to another shape, and is told why it waits from there.
        return Decision(result.plans)
    wait = failures_in_words(view, [result], named=False).plus(
        held_from(view, pod, unit.standing),
        Wait.saying(sla.complaint),
        Wait(wakes=frozenset({pod.key} if old_hold else ()), alarm=turn.ends),
    )
    return Decision(result.plans, wait)


def pass_over(draft: Draft, pod: Pod, wait: Wait, now: float) -> Decision:
    """Try the replicas that may fare better than the pod that must wait."""
    view, plans = draft.view, list[Plan]()
    if pod.key not in view.holds and any(each.template and each.claim for each in pod.claims):
        odd = odd_replicas(view, pod)
        if isinstance(odd, Plan):
            return Decision((odd,))
        wait = wait.plus(odd)
    deadline = lone_sla(pod, view.policy).deadline
    lends_until = max((hold.lends_until for hold in view.holds.values()), default=0)
    if pod.key in view.holds or (deadline is None and not lends_until and not singling_terms(view, pod)):
        return Decision(wait=wait)
    replicas = view.index(PendingIndex).without_seat(shape_of(pod, view.policy))
    due: set[int] = set()  # The times of creation of the replicas whose turn it is to hold room.
    if deadline is not None:
        births = {replica.created for replica in replicas}
        turns = {created: turn_at(deadline - pod.created + created, now, view.policy) for created in births}
        due = {created for created, turn in turns.items() if turn.holds}
        wait = wait.plus(Wait(alarm=min(turn.ends for turn in turns.values())))
    ends: dict[str, float] = {}  # Of the replicas that end soon enough to borrow held room.
    if lends_until:
        every_end = {replica.key: end_if_bound(view, replica, now) for replica in replicas}
        ends = {key: end for key, end in every_end.items() if end <= lends_until}
        wait = wait.plus(Wait(wakes=job_signals(replicas)))
    others = _may_fare_better(view, pod, replicas, due, ends)
    others.sort(key=lambda each: rank_of(each, view.policy), reverse=True)
    while others and len(plans) < _MOST_PLANS:
        pod = others.pop()
        decision = decide_pod(draft, pod, now)
        plans += decision.plans
        if decision.wait:
            wait = wait.plus(decision.wait.without_words())
            others = _may_fare_better(view, pod, others, due, ends)
    return Decision(tuple(plans), None if others else wait)


def _may_fare_better(
    view: View, failed: Pod, replicas: Sequence[Pod], due: Set[int], ends: Mapping[str, float]
) -> list[Pod]:
    """Return the replicas that may hold or borrow room that the failed one may not, or that fewer shun."""
    terms = singling_terms(view, failed)
    luckier = set() if failed.created in due else due
    briefer = {key for key, end in ends.items() if end < ends.get(failed.key, math.inf)}
    if not (terms or luckier or briefer):
        return []
    return [
        pod
        for pod in replicas
        if pod.created in luckier or pod.key in briefer or not is_shunned_by_all(view, terms, pod)
    ]


def stray_holds(view: View, first: Pod) -> dict[str, Seat | None]:
    """A pod waits in its hold's shape. So the hold must follow one that joins or leaves a gang."""
    if first.key not in view.holds and not membership(first):
        return {}
    claimed = view.holds[first.key].shape if first.key in view.holds else shape_of(first, view.policy)
    strays: dict[str, Seat | None] = {}
    for pod in waiting_pods(view, sorted(key for key, hold in view.holds.items() if hold.shape == claimed)):
        member = membership(pod)
        shape = member.gang.shape if member else solo_shape(pod)
        if shape != claimed:
            strays[pod.key] = msgspec.structs.replace(view.holds[pod.key], shape=shape)
    return strays
