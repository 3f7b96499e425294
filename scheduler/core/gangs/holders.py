"""For whom room is held."""

from scheduler.core.filters import fixed_causes
from scheduler.core.queueing import PARTLY_BOUND, is_collecting
from scheduler.core.view import View
from schemas.errors import InputError
from schemas.gangs.membership import membership
from schemas.pod import Pod
from schemas.seat import Seat


def holder_of(pod: Pod) -> str:
    return member.gang.title if (member := membership(pod)) else f"pod {pod.path}"


def cause_of(hold: Seat) -> str:
    if hold.nominates or not is_collecting(hold):
        return "preempting"
    return "partly bound" if hold.standing.partition(":")[2].startswith(PARTLY_BOUND) else "overdue"


def held_from(view: View, pod: Pod, standing: str) -> str:
    """Explain why cards that look free are not, if the pod's nodes have room that others collect."""
    ahead = [
        (hold.standing, key)
        for key, hold in view.holds.items()
        if hold.standing < standing and is_collecting(hold)
    ]
    if not ahead:
        return ""
    try:
        refusals = fixed_causes(view, view.demand(pod))[0]
    except InputError:
        return ""
    for _, key in sorted(ahead):
        hold = view.holds[key]
        if refusals[view.nodes[hold.node].row] == 0 and key in view.pods:
            return f"Room is held for {holder_of(view.pods[key])}, which is {cause_of(hold)}."
    return ""
