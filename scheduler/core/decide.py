"""The core's two entries: `decide` for a worker, and `preview` for whoever only asks."""

from collections.abc import Sequence
from dataclasses import dataclass

from scheduler.core.actions.gang_units import decide_gang, place_gang
from scheduler.core.actions.messages import condition_for
from scheduler.core.actions.moves import handed_over
from scheduler.core.actions.pod_units import decide_pod, pass_over, stray_holds
from scheduler.core.gangs.gang import read_gang
from scheduler.core.pending import waiting_pods
from scheduler.core.plan import Decision, Draft, Plan
from scheduler.core.reasons import Wait
from scheduler.core.view.view import View
from schemas.gangs.membership import membership
from schemas.ledger import WHOLE_ROAD, Lane
from schemas.pod import Pod
from schemas.seat import Seat


def decide(view: View, keys: Sequence[str], now: float, lane: Lane = WHOLE_ROAD) -> Decision:
    """Decide pods of one shape in sequence, up to the first that must wait. The view is left as it was."""
    with Draft(view, lane) as draft:
        decision = _decide(draft, waiting_pods(view, keys), now)
    return Decision(decision.plans, decision.wait, lane)


def _decide(draft: Draft, pods: Sequence[Pod], now: float) -> Decision:
    view, plans = draft.view, list[Plan]()
    if view.placeholders and (heirs := handed_over(view)):
        return Decision((heirs,))
    if view.holds and pods and (strays := stray_holds(view, pods[0])):
        return Decision((Plan(seats=strays),))
    for pod in pods:
        if member := membership(pod):
            # A claim names only the first keys of a shape, so the members are read from the view.
            return (
                Decision(tuple(plans))
                if plans
                else decide_gang(draft, read_gang(view, member.gang), now, len(pods))
            )
        decision = decide_pod(draft, pod, now)
        plans += decision.plans
        if decision.wait:
            rest = pass_over(draft, pod, decision.wait, now)
            return Decision((*plans, *rest.plans), rest.wait)
    return Decision(tuple(plans))


@dataclass(frozen=True)
class Preview:
    seats: dict[str, Seat]  # The reservations and holds that the pod, and the rest of its gang, would get.
    wait: Wait | None  # Why any of them would still wait.
    plans: Sequence[Plan]  # All that would be committed.

    @property
    def victims(self) -> list[str]:
        return sorted({victim for seat in self.seats.values() for victim in seat.victims})


def preview(view: View, pod: Pod, now: float) -> Preview:
    """Say what would become of a pending pod if it were first in the queue. The view is left as it was."""
    member, seats, plans = membership(pod), dict[str, Seat](), list[Plan]()
    with Draft(view) as draft:
        while True:  # A worker would take several rounds to hold room and say why, or to place a wide gang.
            if member:
                gang = read_gang(view, member.gang)
                decision = place_gang(draft, gang, now) if gang.waiting else Decision()
            else:
                decision = decide_pod(draft, pod, now) if waiting_pods(view, [pod.key]) else Decision()
            plans += decision.plans
            for plan in decision.plans:
                draft.adopt(plan)  # As a commit would. Not every decision has left its plans there.
                for key, seat in plan.seats.items():
                    if seat and not seat.expires and not view.pods[key].node:
                        seats[key] = seat
                    else:
                        seats.pop(key, None)
            if decision.wait:
                condition = condition_for(view, pod, decision.wait.condition, now)
                return Preview(seats, Wait(condition=condition).plus(decision.wait.without_words()), plans)
            if not decision.plans:
                return Preview(seats, None, plans)
