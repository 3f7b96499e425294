"""The workload's queues, and the checker's rules for their limits and for reclaim.

Like the checker, it imports nothing of Allot. Amounts are in thousandths of a card.
"""

from itertools import count
from typing import NamedTuple

QUEUE = "allot.io/queue"
_CARD_MIB = 16384


class Queue(NamedTuple):
    quota: int
    limit: int
    parent: str = ""


QUEUES = {
    "org": Queue(quota=2000, limit=3500),
    "red": Queue(quota=1000, limit=2500, parent="org"),
    "blue": Queue(quota=1000, limit=2500, parent="org"),
    "modest": Queue(quota=2000, limit=2000),  # It never borrows, so nothing may be reclaimed from it.
}
# How often a job is in each. The rare one finds its quota lent out, and reclaims it.
LEAVES = (*["red", "blue"] * 3, "modest")


def queue_manifests():
    for name, queue in QUEUES.items():
        spec = {"resources": {"gpu": {"quota": f"{queue.quota}m", "limit": f"{queue.limit}m"}}}
        spec |= {"parent": queue.parent} if queue.parent else {}
        yield {"apiVersion": "allot.io/v1alpha1", "kind": "Queue", "metadata": {"name": name}, "spec": spec}


def charge(pod):
    return pod.cards * max(-(-pod.mib * 1000 // _CARD_MIB), pod.cores * 10)


def path_to(queue):
    return [*path_to(QUEUES[queue].parent), queue] if queue else []


def room_in_queue(pod, pods):
    """Return how much more its queues allow pods like this one. Those that cannot be reclaimed get less."""
    rooms = [float("inf")]
    for name in path_to(pod.queue):
        holders = [each for each in pods if each.occupies and name in path_to(each.queue)]
        rooms.append(QUEUES[name].limit - sum(map(charge, holders)))
        if not pod.statement.preemptible:
            fixed = (each for each in holders if not each.statement.preemptible)
            rooms.append(QUEUES[name].quota - sum(map(charge, fixed)))
    return min(rooms)


class Reclaims:
    """An eviction may land long after it was planned, so every moment of its victim's life counts."""

    def __init__(self, tally):
        self._tally, self._ticks = tally, count()
        self._born = {}  # UID -> tick
        self._queue_of, self._waited = {}, {}  # By a pod's name. The last tick at which it waited.
        self._above_quota = {}  # Queue -> the last tick at which it may have been.
        self._judged = set()  # Victims' UIDs.

    def see(self, pod, pods):
        """Yield what is wrong, given each version of each pod in turn, and all pods."""
        if not pod.queue:
            if pod.signs.reclaimed:
                yield f"wrongly reclaimed: {pod.name} is in no queue"
            return
        tick = next(self._ticks)
        self._born.setdefault(pod.uid, tick)
        self._queue_of[pod.name] = pod.queue
        queued = [each for each in pods if each.queue and not each.leaving]
        self._waited.update((each.name, tick) for each in queued if each.waits)
        for name, queue in QUEUES.items():
            # A waiting pod may have its room already, which only the ledger knows.
            asked = sum(charge(each) for each in queued if name in path_to(each.queue))
            if min(asked, queue.limit) > queue.quota:
                self._above_quota[name] = tick
        if pod.evicted and pod.signs.preemptor and pod.uid not in self._judged:
            self._judged.add(pod.uid)
            yield from self._judge(pod, pod.signs.preemptor)

    def had_rival(self, victim):
        """Say whether a pod of another queue has waited in the victim's life."""
        return bool(victim.queue) and any(
            tick >= self._born[victim.uid] and self._queue_of[name] != victim.queue
            for name, tick in self._waited.items()
        )

    def _judge(self, victim, claimant):
        born, queue = self._born[victim.uid], self._queue_of.get(claimant, "")
        if not victim.signs.reclaimed:
            if queue not in ("", victim.queue):
                yield f"wrongly preempted: {victim.name} is not in the queue of {claimant}"
            return
        self._tally["of them reclaimed"] += 1
        side = next((name for name in path_to(victim.queue) if name not in path_to(queue)), None)
        if side is None or self._waited.get(claimant, -1) < born:
            yield f"wrongly reclaimed: {victim.name} went for {claimant}, which waited in no other queue"
        elif self._above_quota.get(side, -1) < born:
            yield f"wrongly reclaimed: {victim.name} went while queue {side} was within its quota"
