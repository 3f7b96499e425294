"""A recording's arrivals and departures, decided afresh by one worker with a binder that is instant."""

from collections.abc import Container, Iterable, Sequence

from msgspec.structs import replace

from allot.offline.cluster import InstantBinder, OfflineCluster
from allot.offline.meter import Meter
from allot.replay.own_claims import OwnClaims, with_own_extended_claim
from scheduler.core.view.view import View
from schemas import keys
from schemas.dra.claims import ResourceClaim
from schemas.events import Gone
from schemas.fact import Fact
from schemas.ledger import Entry
from schemas.lock import Lock
from schemas.mix import Mix
from schemas.node import Node
from schemas.pod import Condition, Pod
from schemas.policy import Policy
from schemas.queues.dialects import QUEUES
from schemas.queues.queue import Queue
from schemas.queues.usage import Usage
from schemas.recording import FactChange

_MOST_TICKS = 20_000  # Between two steps, or a clock that jumped by years would take as long to replay.
_QUEUE_KINDS = frozenset(each.kind() for each in QUEUES)


class Rerun:
    def __init__(self, policy: Policy, now: float, queues: Sequence[Queue] = ()) -> None:
        """With `queues`, the recorded ones are left out."""
        self.meter = Meter(now)
        self._cluster = OfflineCluster(policy, now)
        self._cluster.mirror.listeners.append(self._measure)
        self._view = self._cluster.view
        self._binder = InstantBinder(self._cluster)
        self._ours: set[str] = set()  # Pods that are placed here, whatever the recording did with them.
        self._claims = OwnClaims(self._view, lambda key: key in self._ours or key in self._binder.evicted)
        self._queues, self._has_begun = queues, False

    def give(self, changes: Iterable[FactChange], now: float, victims: Container[str]) -> None:
        """Take in recorded changes. Those of its `victims` count only for pods that are evicted here too."""
        self.wait_until(now)
        given = (each for each in changes if each.key in self._binder.evicted or each.key not in victims)
        news = list(filter(None, map(self._translate, given)))
        if not self._has_begun:
            news += self._queues
            self._has_begun = True
        if news:
            self._binder.publish(*news)
        if deletions := self._claims.due_deletions():
            self._binder.publish(*deletions)
        if news or deletions:
            self._cluster.settle(self._binder.carry_out)

    @property
    def view(self) -> View:
        return self._view

    def drop_tombstones(self) -> None:
        self._cluster.ledger.drop_tombstones()

    def has(self, key: str) -> bool:
        return key in self._view.pods

    def wait_until(self, now: float) -> None:
        """Let time pass by the second, since deadlines and evicted pods end between the recorded steps."""
        cluster, binder = self._cluster, self._binder
        tick = max(1, (now - cluster.now) // _MOST_TICKS)
        while cluster.now + tick <= now and (binder.has_victims_to_end or self._view.verdicts):
            cluster.now += tick
            binder.end_victims()
            cluster.settle(binder.carry_out)
        cluster.now = max(cluster.now, now)

    def _translate(self, change: FactChange) -> Fact | Gone | None:
        """Take out of a recorded fact what the recorded decisions put there."""
        key, fact = change.key, change.value
        kind = key.partition("/")[0]
        if kind in (Mix.kind(), Usage.kind()):
            return None if self._has_begun else fact  # From then on the worker here keeps its own.
        if self._queues and kind in _QUEUE_KINDS:
            return None
        if fact is None and kind == ResourceClaim.kind():
            self._claims.delete(key)
            return None
        if fact is None:
            self._ours.discard(key)
            self._binder.evicted.discard(key)
            return Gone(key=key, version="")
        if key in self._binder.evicted:
            return None
        known = self._view.facts(type(fact)).get(key)
        if isinstance(fact, Node):
            fact = replace(fact, lock=Lock())
        elif isinstance(fact, Pod):
            fact = self._own_version(fact)
        elif isinstance(fact, ResourceClaim):
            fact = self._claims.version_of(fact)
        return None if fact and known and known.essence() == fact.essence() else fact

    def _own_version(self, pod: Pod) -> Pod:
        """Return the recorded pod with the node, status and annotations that it has in this run."""
        known = self._view.pods.get(pod.key)
        if known is None and not pod.node and self._view.policy.serves(pod.scheduler):
            self._ours.add(pod.key)
        if pod.key not in self._ours:
            return pod
        if known is None or not (known.node or pod.node):
            annotations = {k: v for k, v in pod.annotations.items() if k not in keys.WRITTEN_BY_ALLOT}
        else:
            annotations = known.annotations
        known = known or replace(pod, condition=Condition(), nominated="", assigned=None)
        return replace(
            with_own_extended_claim(pod, known),
            annotations=annotations,
            node=known.node,
            started=known.started,
            initialized=pod.initialized and bool(known.node),
            condition=known.condition,
            nominated=known.nominated,
            assigned=known.assigned,
        )

    def _measure(self, entry: Entry) -> None:
        self.meter.note(self._view, {change.key for change in entry.changes}, self._cluster.now)
