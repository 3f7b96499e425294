"""What `allot why` says of preemption."""

from scheduler.core.preemption.search import outranks_any
from scheduler.core.view import View
from scheduler.dispatch.evictions import preempted_by
from schemas.decisions import REFUSED
from schemas.evictions import read_eviction_note
from schemas.pod import Pod
from schemas.seat import Stage


def preemption_remark(view: View, pod: Pod, reason: str) -> str:
    """`reason` is why the pod waits, if it does. Its message has the obstacles that depend on the nodes."""
    if pod.key not in view.seats:
        hopeless = reason not in ("", REFUSED) and not outranks_any(view, pod)
        return f"Preemption cannot help: no pod has a priority below {pod.priority}." if hopeless else ""
    holds = sorted(key for key in view.preemptors.get(pod.key, ()) if key in view.pods)
    remarks = [preempted_by(view.pods[key], view.holds[key]) for key in holds]
    if not remarks and (note := read_eviction_note(pod)):
        remarks.append(
            f"It was to be evicted, but that was refused ({note.refusal}). {note.message}"
            if note.refusal
            else note.message
        )
    if view.seats[pod.key].stage is Stage.LINGERING:
        remarks.append("It is long past its grace period, so no pod counts on its room.")
    return " ".join(remarks)
