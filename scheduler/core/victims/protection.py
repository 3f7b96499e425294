"""What keeps a running pod from being a victim, for the tools and metrics that show it."""

from collections import defaultdict
from enum import StrEnum
from typing import NamedTuple

from scheduler.core.gangs.index import groups_of
from scheduler.core.gangs.precedence import KAI_SAFE_FROM, precedence_of
from scheduler.core.queues.accounts import accounts_of
from scheduler.core.view.view import View
from schemas.gangs.precedence import is_volcanos_system_pod, stated_preemptible
from schemas.pod import Pod
from schemas.seat import Stage
from schemas.text import write_time


class ProtectionKind(StrEnum):
    NON_PREEMPTIBLE = "non-preemptible"
    MIN_RUNTIME = "min-runtime"


class Protection(NamedTuple):
    kind: ProtectionKind
    message: str


def protection_of(view: View, pod: Pod, now: float) -> Protection | None:
    """Return what a bound pod, its PodGroup, its workload or its queue has asked for, while that holds."""
    seat = view.seats.get(pod.key)
    if seat is None or seat.stage is not Stage.BOUND:
        return None
    precedence = precedence_of(view, pod)
    groups = groups_of(view, pod) if precedence.is_member or pod.owner else []
    if refusing := [group.title for group in groups if group.preemptible is False]:
        return _non_preemptible(f"{refusing[0]} says so")
    if pod.is_kai_reservation:
        return _non_preemptible("KAI would delete the pods that share its card")
    if stated_preemptible(pod.labels, pod.annotations) is False:
        return _non_preemptible("it says so itself")
    if is_volcanos_system_pod(pod.scheduler, pod.namespace, pod.annotations):
        return _non_preemptible("Volcano spares kube-system")
    if not precedence.preemptible:
        return _non_preemptible(f"it is KAI's, and its priority is {KAI_SAFE_FROM} or more")
    runtime = max(view.policy.preemption_min_runtime_seconds, precedence.min_runtime, _of_queue(view, pod))
    if not runtime or (pod.started is not None and pod.started + runtime <= now):
        return None
    end = "its start" if pod.started is None else write_time(pod.started)
    return Protection(ProtectionKind.MIN_RUNTIME, f"It cannot be preempted for {runtime} s from {end}.")


def protected_pods(view: View, now: float) -> dict[ProtectionKind, list[str]]:
    pods = defaultdict(list)
    for pod in view.pods.values():
        if protection := protection_of(view, pod, now):
            pods[protection.kind].append(pod.path)
    return {kind: sorted(paths) for kind, paths in sorted(pods.items())}


def _of_queue(view: View, pod: Pod) -> int:
    accounts = accounts_of(view)
    queue = accounts.members.of(pod).queue if accounts else None
    return queue.inherited("preempt_min_runtime") if queue else 0


def _non_preemptible(why: str) -> Protection:
    return Protection(ProtectionKind.NON_PREEMPTIBLE, f"It is not preemptible: {why}.")
