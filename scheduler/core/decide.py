"""The core's one entry."""

from collections.abc import Sequence

from scheduler.core.lone import decide_pod
from scheduler.core.plan import Decision, Draft, Plan
from scheduler.core.queueing import is_queued
from scheduler.core.view import View
from schemas.pod import Pod


def decide(view: View, keys: Sequence[str], now: float) -> Decision:
    """Decide pods of one shape in sequence, up to the first that must wait. The view is left as it was."""
    plans: list[Plan] = []
    with Draft(view) as draft:
        for pod in waiting_pods(view, keys):
            decision = decide_pod(draft, pod, now)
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
