"""Which pods may be victims, and how much their eviction harms."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

from scheduler.core.fit.filters import in_pool
from scheduler.core.gangs.precedence import precedence_of
from scheduler.core.gangs.replicas import ByReplicas
from scheduler.core.queues.accounts import accounts_of
from scheduler.core.victims.pdb import Coverage
from scheduler.core.view.view import View
from schemas.evictions import spared_until
from schemas.gangs.precedence import stated_preemptible
from schemas.gangs.priority import SYSTEM_CRITICAL
from schemas.node import node_signal
from schemas.pod import Pod
from schemas.policy import Policy
from schemas.seat import Stage

LATEST = 2**32 - 1  # A time that has not come yet, and is not known.
ANY_WEIGHT = 2**32

_BOUND = Stage.BOUND  # A member of an enum is slow to look up.
_EVICTABLE_STAGES = (Stage.BOUND, Stage.RESERVED, Stage.MARKED)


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


class _Terms(NamedTuple):
    """On which a pod may be evicted."""

    weight: int
    min_runtime: int
    not_before: int
    in_gang: bool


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
    return next(iter(CandidateReader(view).among([key])), None)


class CandidateReader:
    """Use it only while the view's facts stay as they are."""

    def __init__(self, view: View) -> None:
        self._view, self._coverage, self._accounts = view, view.index(Coverage), accounts_of(view)
        self._terms = ByReplicas(partial(_terms_of, view))

    def among(self, pod_keys: Iterable[str], top_weight: int = ANY_WEIGHT) -> list[Candidate]:
        """Leave out the pods that are protected, have no room of their own, or are leaving anyway.

        Of those above `top_weight`, only the members of gangs are read.
        """
        pods = self._view.pods
        return sorted(self._read({key: pod for key in pod_keys if (pod := pods.get(key))}, top_weight))

    def by_node(self, top_weight: int) -> dict[str, list[Candidate]]:
        """Return the same for every node. Going through all pods spares a look-up for each."""
        seats, found = self._view.seats, {name: list[Candidate]() for name in self._view.nodes}
        for candidate in self._read(self._view.pods, top_weight):
            found[seats[candidate.key].node].append(candidate)
        for candidates in found.values():
            candidates.sort()
        return found

    def _read(self, pods: Mapping[str, Pod], top_weight: int) -> Iterator[Candidate]:
        view = self._view
        seats, leaving, has_pool = view.seats, view.preemptors, view.policy.node_selector
        covering = self._coverage.covering if self._coverage.numbers else None
        for (key, pod), terms in zip(pods.items(), self._terms.answers(pods.values()), strict=True):
            if terms is None or (terms.weight > top_weight and not terms.in_gang):
                continue
            seat = seats.get(key)
            if seat is None or key in leaving or seat.stage not in _EVICTABLE_STAGES:
                continue
            if has_pool and not runs_in_pool(view, key):
                continue
            weight, runtime, not_before, in_gang = terms
            start = LATEST if pod.started is None else pod.started
            if not 0 <= start <= LATEST:
                start = min(max(start, 0), LATEST)
            since = not_before if seat.stage is _BOUND else LATEST
            if runtime:
                since = min(max(since, start + runtime), LATEST)
            budgets, queue = (
                covering(pod) if covering else (),
                self._queue_number(pod) if self._accounts else 0,
            )
            yield Candidate(weight, -start, pod.path, key, since, seat.amounts, budgets, in_gang, queue)

    def _queue_number(self, pod: Pod) -> int:
        queue = self._accounts.members.of(pod).queue if self._accounts else None
        return queue.number if queue else 0


def _terms_of(view: View, pod: Pod) -> _Terms | None:
    """Return None for a pod that is never a victim."""
    if is_protected(pod, view.policy):
        return None
    precedence = precedence_of(view, pod)
    if not precedence.preemptible:
        return None
    runtime = max(view.policy.preemption_min_runtime_seconds, precedence.min_runtime)
    return _Terms(
        weight_of(precedence.priority), runtime, min(spared_until(pod), LATEST), precedence.is_member
    )
