"""The core's one entry."""

from collections.abc import Sequence

import msgspec

from scheduler.core.gangs.deciding import decide_gang
from scheduler.core.gangs.gang import read_gang
from scheduler.core.gangs.overdue import decide_with_sla
from scheduler.core.gangs.wording import remarked
from scheduler.core.plan import Decision, Draft, Plan, Wait
from scheduler.core.queueing import is_queued, rank_of, shape_of, solo_shape
from scheduler.core.singled_out import less_shunned, singling_terms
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
            decision = decide_with_sla(draft, pod, now)
            plans += decision.plans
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
    """Try the pods of the shape that are not singled out as the one that must wait is."""
    view, plans = draft.view, list[Plan]()
    if not (terms := singling_terms(view, pod)) or pod.key in view.holds:
        return Decision(wait=wait)
    shape, waiting = (
        shape_of(pod, view.policy),
        waiting_pods(view, list(view.pods.keys() - view.seats.keys())),
    )
    others = [each for each in less_shunned(view, terms, waiting) if shape_of(each, view.policy) == shape]
    others.sort(key=lambda each: rank_of(each, view.policy), reverse=True)
    while others and len(plans) < _MOST_PLANS:
        decision = decide_with_sla(draft, pod := others.pop(), now)
        plans += decision.plans
        if decision.wait:
            wait = remarked(wait, wakes=decision.wait.wakes, alarm=decision.wait.alarm)
            others = less_shunned(view, singling_terms(view, pod), others)
    return Decision(tuple(plans), None if others else wait)


def waiting_pods(view: View, keys: Sequence[str]) -> list[Pod]:
    """Return the pods that still wait. The view may be ahead of the claim that named them."""
    pods = (
        view.pods[key] for key in keys if key in view.pods and (key not in view.seats or key in view.holds)
    )
    return [pod for pod in pods if is_queued(pod, view.policy)]
