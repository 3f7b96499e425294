"""The core's one entry."""

from collections.abc import Sequence

from scheduler.core.gangs.deciding import decide_gang
from scheduler.core.gangs.gang import read_gang
from scheduler.core.gangs.overdue import decide_with_sla
from scheduler.core.gangs.wording import remarked
from scheduler.core.plan import Decision, Draft, Plan, Wait
from scheduler.core.queueing import is_queued, rank_of, shape_of
from scheduler.core.singled_out import less_shunned, singling_terms
from scheduler.core.view import View
from schemas.gangs.membership import membership
from schemas.pod import Pod

_MOST_PLANS = 64


def decide(view: View, keys: Sequence[str], now: float) -> Decision:
    """Decide pods of one shape in sequence, up to the first that must wait. The view is left as it was."""
    plans: list[Plan] = []
    with Draft(view) as draft:
        for pod in waiting_pods(view, keys):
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
