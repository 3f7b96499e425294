"""Pods that run in held room because they have agreed to be evicted when it is needed."""

from collections.abc import Collection, Sequence

from scheduler.core.gangs.precedence import precedence_of
from scheduler.core.pauses import may_evict
from scheduler.core.queues.accounts import accounts_of
from scheduler.core.victims.candidates import is_protected, weight_of
from scheduler.core.victims.pdb import Coverage
from scheduler.core.victims.policy import AllBut, Eligible, VictimPolicy
from scheduler.core.victims.whole_gangs import VictimGroup, victim_group
from scheduler.core.view.view import View
from schemas import keys
from schemas.pod import Pod
from schemas.seat import Stage


def agrees_to_eviction(pod: Pod) -> bool:
    return pod.annotations.get(keys.BACKFILL) == keys.EVICTABLE


def eviction_obstacle(view: View, pod: Pod) -> str:
    """Say what could keep a pod that agrees to its eviction from going at once."""
    precedence = precedence_of(view, pod)
    if not may_evict(view):
        return "preemption is turned off or paused"
    if is_protected(pod, view.policy) or not precedence.preemptible:
        return "it is not preemptible"
    accounts = accounts_of(view)
    queue = accounts.members.of(pod).queue if accounts else None
    if (
        precedence.min_runtime
        or view.policy.preemption_min_runtime_seconds
        or (queue and queue.longest_min_runtime)
    ):
        return "it has a minimum runtime"
    if view.index(Coverage).selecting(pod):
        return "a PodDisruptionBudget covers it"
    group = victim_group(view, pod)
    if group and group.priority > precedence.priority:
        return "its group or workload is not preemptible"
    return ""


def evictable_borrowers(view: View, priority: int) -> list[str]:
    """Return the keys of those that a unit of this priority may have evicted."""
    running = (key for key, seat in view.borrowers.items() if seat.stage in (Stage.RESERVED, Stage.BOUND))
    pods = (view.pods[key] for key in running if key in view.pods and key not in view.preemptors)
    willing = (pod for pod in pods if agrees_to_eviction(pod) and not eviction_obstacle(view, pod))
    return [pod.key for pod in willing if precedence_of(view, pod).priority <= priority]


class Borrowers(VictimPolicy):
    def __init__(self, view: View, priority: int, keys: Collection[str]) -> None:
        self._priority = priority
        self._tiers = [Eligible(weight_of(priority), AllBut(keys))] if keys else []
        self.nodes = {view.seats[key].node for key in keys}

    def tiers(self) -> Sequence[Eligible]:
        return self._tiers

    def protects(self, gang: VictimGroup) -> bool:
        return gang.priority > self._priority
