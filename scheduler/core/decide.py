"""The core's one entry."""

from collections.abc import Sequence, Set

import msgspec

from scheduler.core.gangs.deciding import decide_gang
from scheduler.core.gangs.gang import read_gang
from scheduler.core.gangs.overdue import decide_with_sla
from scheduler.core.gangs.wording import remarked
from scheduler.core.plan import Decision, Draft, Plan, Wait
from scheduler.core.queueing import PendingIndex, is_queued, rank_of, shape_of, solo_shape
from scheduler.core.singled_out import is_shunned_by_all, singling_terms
from scheduler.core.sla import lone_sla, turn_at
from scheduler.core.view import View
from schemas.gangs.membership import membership
from schemas.pod import Pod
from schemas.seat import Seat

_MOST_PLANS = 64


def decide(view: View, keys: Sequence[str], now: float) -> Decision:
    """Decide pods of one shape in sequence, up to the first that must wait. The view is left as it was."""
    plans, pods = list[Plan](), waiting_pods(view, keys)
    if view.holds and pods and (strays := _stray_holds(view, pods[0])):
        return Decision((Plan(seats=strays),))
    with Draft(view) as draft:
        for pod in pods:
            if member := membership(pod):
                # A claim names only the first keys of a shape, so the members are read from the view.
                return (
                    Decision(tuple(plans)) if plans else decide_gang(draft, read_gang(view, member.gang), now)
                )
            is_alone_in_shape = pod.key in view.holds
            decision = decide_with_sla(draft, pod, now)
            plans += decision.plans
            if decision.wait and is_alone_in_shape:
                return Decision(tuple(plans), decision.wait)
            if decision.wait:
                rest = _pass_over(draft, pod, decision.wait, now)
                return Decision((*plans, *rest.plans), rest.wait)
    return Decision(tuple(plans))


def _stray_holds(view: View, first: Pod) -> dict[str, Seat | None]:
    """A pod waits in its hold's shape. So the hold must follow one that joins or leaves a gang."""
    if first.key not in view.holds and not membership(first):
        return {}
    claimed = view.holds[first.key].shape if first.key in view.holds else shape_of(first, view.policy)
    strays: dict[str, Seat | None] = {}
    for pod in waiting_pods(view, sorted(key for key, hold in view.holds.items() if hold.shape == claimed)):
        if (shape := member.gang.shape if (member := membership(pod)) else solo_shape(pod)) != claimed:
            strays[pod.key] = msgspec.structs.replace(view.holds[pod.key], shape=shape)
    return strays


def _pass_over(draft: Draft, pod: Pod, wait: Wait, now: float) -> Decision:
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


def waiting_pods(view: View, keys: Sequence[str]) -> list[Pod]:
    """Return the pods that still wait. The view may be ahead of the claim that named them."""
    pods = (
        view.pods[key] for key in keys if key in view.pods and (key not in view.seats or key in view.holds)
    )
    return [pod for pod in pods if is_queued(pod, view.policy)]
