"""The checker's rules for what workloads state: their pods' protection, and the minimum of a gang.

Like the checker, it imports nothing of Allot.
"""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime

PREEMPTIBLE, MIN_RUNTIME = "allot.io/preemptible", "allot.io/min-runtime"
# Labels that tell the checker what a pod's workload states, and how many of its pods the cluster can take.
WORKLOAD_MINIMUM, WORKLOAD_ROOM = "chaos.allot.io/minimum", "chaos.allot.io/room"


@dataclass(frozen=True, slots=True)
class Statement:
    """What these rules read of a pod."""

    preemptible: bool = True
    safe_until: float = 0  # The end of its minimum runtime.
    workload: str = ""
    minimum: int = 0
    room: int = 0


def read_statement(raw):
    meta, started = raw["metadata"], raw["status"].get("startTime")
    notes, labels = meta.get("annotations", {}), meta.get("labels", {})
    runtime = int(notes.get(MIN_RUNTIME, "0s").removesuffix("s"))
    start = datetime.fromisoformat(started).timestamp() if started else float("inf")
    return Statement(
        preemptible=notes.get(PREEMPTIBLE) != "false",
        safe_until=start + runtime if runtime else 0,
        workload=meta["ownerReferences"][0]["uid"] if WORKLOAD_MINIMUM in labels else "",
        minimum=int(labels.get(WORKLOAD_MINIMUM, 0)),
        room=int(labels.get(WORKLOAD_ROOM, 0)),
    )


class Stated:
    def __init__(self, tally):
        self._tally = tally
        self._members = defaultdict(set)  # By workload: the UIDs of all the pods that it has had.

    def see(self, before, pod):
        """Yield what is wrong, given each version of a pod and the one before."""
        stated = pod.statement
        if stated.workload:
            self._members[stated.workload].add(pod.uid)
        if pod.node and not (before and before.node):
            self._tally["protected pods bound"] += bool(stated.safe_until) or not stated.preemptible
            self._tally["members of late-marked gangs bound"] += bool(stated.workload)
            if min(len(self._members[stated.workload]), stated.room) < stated.minimum:
                yield f"bound alone: {pod.name} was bound, but its gang of {stated.minimum} could not be"
        if pod.evicted and pod.signs.preemptor:  # The note that names it may come after the eviction.
            if not stated.preemptible:
                yield f"protected victim: {pod.name} is not preemptible"
            elif pod.signs.evicted_at < stated.safe_until:
                yield f"protected victim: {pod.name} was within its minimum runtime"
