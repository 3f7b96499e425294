"""A recording's arrivals and departures, decided afresh by one worker with a binder that is instant."""

import heapq
from collections.abc import Container, Iterable
from itertools import count

from msgspec.structs import replace

from allot.offline.cluster import Offline
from allot.offline.meter import Meter
from scheduler.dispatch.dispatcher import Dispatcher
from schemas import keys
from schemas.events import Gone
from schemas.fact import Fact
from schemas.ledger import Entry
from schemas.lock import Lock, Ticket
from schemas.mix import Mix
from schemas.node import Node
from schemas.orders import Bind, Evict, Order, Report
from schemas.pod import Condition, Pod
from schemas.policy import Policy
from schemas.recording import FactChange

GRACE_SECONDS = 30  # Of a pod that is evicted here. Facts do not hold a pod's own grace period.


class Rerun:
    def __init__(self, policy: Policy, now: float) -> None:
        self.meter = Meter(now)
        self._now = now
        self._offline = Offline(policy)
        self._view = self._offline.view
        self._dispatcher = Dispatcher(self._view)
        self._offline.mirror.listeners += [self._dispatcher.follow, self._measure]
        self._versions = count(1)
        self._ours: set[str] = set()  # Pods that are placed here, whatever the recording did with them.
        self._evicted: set[str] = set()
        self._endings: list[tuple[int, str]] = []

    def give(self, changes: Iterable[FactChange], now: float, victims: Container[str]) -> None:
        """The recording's `victims` left by a decision, so they leave here only if they are evicted here."""
        self.wait_until(now)
        given = (change for change in changes if change.key in self._evicted or change.key not in victims)
        if news := [each for change in given if (each := self._translate(change))]:
            self._publish(news)
            self._settle()

    def has(self, key: str) -> bool:
        return key in self._view.pods

    def wait_until(self, now: float) -> None:
        """Deadlines and the ends of evicted pods fall between the recorded steps."""
        while self._now + 1 <= now and (self._endings or self._view.verdicts):
            self._now += 1
            while self._endings and self._endings[0][0] <= self._now:
                self._publish([Gone(key=heapq.heappop(self._endings)[1], version="")])
            self._settle()
        self._now = max(self._now, now)

    def _translate(self, change: FactChange) -> Fact | Gone | None:
        """Take out of a recorded fact what the recorded decisions put there."""
        key, fact = change.key, change.value
        if key.startswith(f"{Mix.kind()}/"):
            return None if self._view.position else fact  # From then on the worker here keeps its own.
        if fact is None:
            self._ours.discard(key)
            self._evicted.discard(key)
            return Gone(key=key, version="")
        if key in self._evicted:
            return None
        known = self._view.facts(type(fact)).get(key)
        if isinstance(fact, Node):
            fact = replace(fact, lock=Lock())
        elif isinstance(fact, Pod):
            fact = self._own_version(fact)
        return None if known and known.essence() == fact.essence() else fact

    def _own_version(self, pod: Pod) -> Pod:
        known = self._view.pods.get(pod.key)
        if known is None and not pod.node and self._view.policy.serves(pod.scheduler):
            self._ours.add(pod.key)
        if pod.key not in self._ours:
            return pod
        if known is None or not (known.node or pod.node):
            annotations = {k: v for k, v in pod.annotations.items() if k not in keys.WRITTEN_BY_ALLOT}
        else:
            annotations = known.annotations
        known = known or replace(pod, condition=Condition(), nominated="")
        return replace(
            pod,
            annotations=annotations,
            node=known.node,
            started=known.started,
            initialized=pod.initialized and bool(known.node),
            condition=known.condition,
            nominated=known.nominated,
        )

    def _settle(self) -> None:
        while True:
            while self._offline.step(self._now):
                pass
            if not (orders := self._dispatcher.orders(self._now)):
                return
            for order in orders:
                self._carry_out(order)

    def _carry_out(self, order: Order) -> None:
        for ticket in _subjects(order):
            if pod := self._view.pods.get(f"pod/{ticket.uid}"):
                self._publish([self._changed(pod, order)])

    def _changed(self, pod: Pod, order: Order) -> Pod:
        if isinstance(order, Bind):
            placed = {keys.ASSIGNED_NODE: order.node} if order.mark else {}
            annotations = pod.annotations | placed | order.annotations
            pod = replace(pod, node=order.node, started=int(self._now), annotations=annotations)
            return replace(pod, condition=Condition(), nominated="")
        if isinstance(order, Report):
            return pod if pod.node else replace(pod, condition=order.condition, nominated=order.nominated)
        self._evicted.add(pod.key)
        heapq.heappush(self._endings, (end := int(self._now) + GRACE_SECONDS, pod.key))
        return replace(pod, deleted=pod.deleted or end)

    def _publish(self, changes: Iterable[Fact | Gone]) -> None:
        self._offline.observe([replace(change, version=str(next(self._versions))) for change in changes])

    def _measure(self, entry: Entry) -> None:
        self.meter.note(self._view, {change.key for change in entry.changes}, self._now)


def _subjects(order: Order) -> list[Ticket]:
    """Name the pods that the order changes. Claims and groups stay as they were recorded."""
    if isinstance(order, Evict):
        return [victim.ticket for victim in order.victims]
    return [order.ticket] if isinstance(order, Bind | Report) else []
