"""The core's one entry."""

from collections.abc import Sequence

from scheduler.core.gangs.deciding import decide_gang
from scheduler.core.gangs.gang import read_gang
from scheduler.core.gangs.overdue import decide_with_sla
from scheduler.core.plan import Decision, Draft, Plan
from scheduler.core.queueing import is_queued
from scheduler.core.view import View
from schemas.gangs.membership import membership
from schemas.pod import Pod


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
                return Decision(tuple(plans), decision.wait)
    return Decision(tuple(plans))


def waiting_pods(view: View, keys: Sequence[str]) -> list[Pod]:
    """Return the pods that still wait. The view may be ahead of the claim that named them."""
    pods = (
        view.pods[key] for key in keys if key in view.pods and (key not in view.seats or key in view.holds)
    )
    return [pod for pod in pods if is_queued(pod, view.policy)]
