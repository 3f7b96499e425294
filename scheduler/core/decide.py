"""The core's one entry."""

from collections.abc import Sequence

from scheduler.core.actions.gang_units import decide_gang
from scheduler.core.actions.pod_units import decide_with_sla, pass_over, stray_holds
from scheduler.core.gangs.gang import read_gang
from scheduler.core.pending import waiting_pods
from scheduler.core.plan import Decision, Draft, Plan
from scheduler.core.view.view import View
from schemas.gangs.membership import membership


def decide(view: View, keys: Sequence[str], now: float) -> Decision:
    """Decide pods of one shape in sequence, up to the first that must wait. The view is left as it was."""
    plans, pods = list[Plan](), waiting_pods(view, keys)
    if view.holds and pods and (strays := stray_holds(view, pods[0])):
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
                rest = pass_over(draft, pod, decision.wait, now)
                return Decision((*plans, *rest.plans), rest.wait)
    return Decision(tuple(plans))
