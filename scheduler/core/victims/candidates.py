"""Which pods may be victims, and how much their eviction harms."""

from collections.abc import Collection
from typing import NamedTuple

from scheduler.core.fit.filters import in_pool
from scheduler.core.gangs.precedence import precedence_of
from scheduler.core.queues.accounts import accounts_of
from scheduler.core.victims.pdb import Coverage
from scheduler.core.view.view import View
from schemas.evictions import read_eviction_note
from schemas.gangs.precedence import stated_preemptible
from schemas.gangs.priority import SYSTEM_CRITICAL
from schemas.node import node_signal
from schemas.pod import Pod
from schemas.policy import Policy
from schemas.seat import Stage

LATEST = 2**32 - 1  # A time that has not come yet, and is not known.


class Candidate(NamedTuple):
    """A pod that a higher one may evict. The least important sorts first."""

    weight: int
    youth: int  # Its start, negated.
    path: str
    key: str
    since: int  # When it may first be evicted.
    amounts: dict[str, int]
    budgets: tuple[str, ...]
    in_gang: bool
    queue: int = 0  # Its queue's number, if it is in one.


class Harm(NamedTuple):
    """Kubernetes' order of the victims of different nodes. The least sorts first."""

    top_weight: int
    total_weight: int
    victims: int
    youth: int  # Of the oldest victim of the top priority.


NO_HARM = Harm(0, 0, 0, 0)


def weight_of(priority: int) -> int:
    """Shift a priority so that none is negative, and one more victim always adds to a sum."""
    return priority + 2**31


def harm_of(victims: Collection[Candidate]) -> Harm:
    top = max(victims)
    return Harm(top.weight, sum(victim.weight for victim in victims), len(victims), top.youth)


def is_protected(pod: Pod, policy: Policy) -> bool:
    """Say whether the pod is never a victim, whoever asks."""
    return (
        pod.mirror
        or pod.is_kai_reservation
        or pod.priority >= SYSTEM_CRITICAL
        or (pod.owner is not None and pod.owner.kind == "DaemonSet")
        or stated_preemptible(pod.labels, pod.annotations) is False
        or bool(pod.problem)  # Its priority or its owner may be what could not be read.
        or not (policy.preempt_other_schedulers or policy.places(pod.scheduler))
    )


def runs_in_pool(view: View, key: str) -> bool:
    """Say whether a seated pod is on a node of Allot's pool. No other is ever evicted."""
    if not view.policy.node_selector:
        return True
    node = view.nodes[view.seats[key].node].node
    return node is not None and in_pool(node, view.policy)


def pool_guards(view: View, victims: Collection[str]) -> set[str]:
    """Name the signals on which it rests that these pods are in the pool."""
    return {node_signal(view.seats[key].node) for key in victims} if view.policy.node_selector else set()


def candidate_of(view: View, key: str) -> Candidate | None:
    """Return None for a pod that is protected, has no room of its own, or is leaving anyway."""
    pod, seat = view.pods.get(key), view.seats.get(key)
    if pod is None or seat is None or key in view.preemptors or is_protected(pod, view.policy):
        return None
    if seat.stage not in (Stage.BOUND, Stage.RESERVED, Stage.MARKED) or not runs_in_pool(view, key):
        return None
    precedence = precedence_of(view, pod)
    if not precedence.preemptible:
        return None
    start = LATEST if pod.started is None else min(max(pod.started, 0), LATEST)
    since = 0 if seat.stage is Stage.BOUND else LATEST
    if runtime := max(view.policy.preemption_min_runtime_seconds, precedence.min_runtime):
        since = max(since, start + runtime)
    if note := read_eviction_note(pod):
        since = max(since, note.until)
    return Candidate(
        weight_of(precedence.priority),
        -start,
        pod.path,
        key,
        min(since, LATEST),
        seat.amounts,
        view.index(Coverage).covering(pod),
        precedence.is_member,
        _queue_number(view, pod),
    )


def _queue_number(view: View, pod: Pod) -> int:
    accounts = accounts_of(view)
    queue = accounts.members.of(pod).queue if accounts else None
    return queue.number if queue else 0
