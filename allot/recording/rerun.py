"""A recording's arrivals and departures, decided afresh by one worker with a binder that is instant."""

import heapq
from collections.abc import Iterable
from itertools import count

from msgspec.structs import replace

from allot.offline import Offline
from allot.recording.meter import Meter
from scheduler.dispatch.dispatcher import Dispatcher
from schemas import keys
from schemas.events import Gone
from schemas.fact import Fact
from schemas.ledger import Entry
from schemas.lock import Lock
from schemas.node import Node
from schemas.orders import Bind, Order, Report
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

    def give(self, changes: Iterable[FactChange], now: float) -> None:
        self.wait_until(now)
        if news := [each for change in changes if (each := self._translate(change))]:
            self._publish(news)
            self._settle()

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
        if key in self._evicted:
            if fact is None:
                self._evicted.remove(key)
            return None
        if fact is None:
            self._ours.discard(key)
            return Gone(key=key, version="")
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
        if not isinstance(order, Bind | Report) or not (
            pod := self._view.pods.get(f"pod/{order.ticket.uid}")
        ):
            return
        if isinstance(order, Bind):
            placed = {keys.ASSIGNED_NODE: order.node} if order.mark else {}
            annotations = pod.annotations | placed | order.annotations
            pod = replace(pod, node=order.node, started=int(self._now), annotations=annotations)
            self._publish([replace(pod, condition=Condition(), nominated="")])
        elif pod.version == order.ticket.version:
            self._publish([replace(pod, condition=order.condition, nominated=order.nominated)])

    def _publish(self, changes: Iterable[Fact | Gone]) -> None:
        self._offline.observe([replace(change, version=str(next(self._versions))) for change in changes])

    def _measure(self, entry: Entry) -> None:
        self.meter.note(self._view, {change.key for change in entry.changes}, self._now)
