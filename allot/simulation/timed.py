"""A simulated cluster in which time passes: pods wait, go in their queues' order, and are evicted."""

import heapq
from collections.abc import Callable, Iterable
from itertools import count
from math import inf
from typing import NamedTuple

from msgspec.structs import replace

from allot.offline.cluster import InstantBinder, OfflineCluster
from allot.offline.meter import Meter
from allot.simulation.claims import with_own_claims
from allot.simulation.inputs import unbound
from allot.simulation.placer import allocated_on
from scheduler.rate_limit import RateLimit
from schemas.events import Gone
from schemas.fact import Fact
from schemas.gangs.precedence import GROUPING_SCHEDULERS
from schemas.ledger import Entry
from schemas.orders import Bind, Evict, Order
from schemas.pod import Pod
from schemas.policy import Policy
from schemas.seat import Seat

TICK_SECONDS = 10


class Job(NamedTuple):
    pod: Pod
    seconds: float = inf  # How long it has yet to run.


class _End(NamedTuple):
    at: float
    key: str


class TimedCluster:
    """The real worker and dispatcher. A victim is created again once it is gone, and runs for its rest."""

    def __init__(
        self, policy: Policy, facts: Iterable[Fact], now: float, tick_seconds: int = TICK_SECONDS
    ) -> None:
        # An idle worker tries sleeping shapes again. At its real pace, that would be most of a run's work.
        self.offline = OfflineCluster(policy, now, RateLimit(1 / tick_seconds, 1))
        self.listeners: list[Callable[[Order], None]] = []  # Each is told of an order once it is carried out.
        self._tick_seconds = tick_seconds
        self.view, self.meter = self.offline.view, Meter(now)
        self.placed: dict[str, tuple[Pod, Seat]] = {}  # By path. A victim is left out until it runs again.
        self._binder = InstantBinder(self.offline)
        self._waiting: dict[str, Job] = {}
        self._running: dict[str, float] = {}  # When each pod ends.
        self._ends: list[_End] = []  # A heap.
        self._victims: dict[str, Job] = {}
        self._numbers = count(1)
        self.offline.mirror.listeners.append(self._measure)
        self._binder.publish(*facts)

    @property
    def allocated(self) -> int:
        return sum(map(allocated_on, self.view.nodes.values()))

    @property
    def has_pods_to_end(self) -> bool:
        return bool(self._ends or self._victims)

    def has_evicted(self, key: str) -> bool:
        return key in self._binder.evicted

    def tick(self, arrivals: Iterable[Job]) -> None:
        """Decide all that there is to decide with these new pods, and then let a little time pass."""
        self._binder.end_victims()
        jobs = list(map(self._with_claims, (*self._successors(), *arrivals)))
        self._waiting |= {job.pod.key: job for job in jobs}
        self._binder.publish(*self._finished(), *(job.pod for job in jobs))
        self.offline.settle(self._carry_out)
        self.offline.now += self._tick_seconds

    def _with_claims(self, job: Job) -> Job:
        pod, claims = with_own_claims(self.view, job.pod)
        if claims:
            self._binder.publish(*claims)
        return job._replace(pod=pod)

    def _finished(self) -> list[Gone]:
        gone = []
        while self._ends and self._ends[0].at <= self.offline.now:
            key = heapq.heappop(self._ends).key
            if self._running.pop(key, None):
                gone.append(Gone(key=key, version=""))
        return gone

    def _successors(self) -> list[Job]:
        jobs = [self._victims.pop(key) for key in list(self._victims) if key not in self.view.pods]
        fresh = (
            replace(job.pod, uid=f"again-{next(self._numbers)}", created=int(self.offline.now))
            for job in jobs
        )
        return [Job(pod, job.seconds) for pod, job in zip(fresh, jobs, strict=True)]

    def _carry_out(self, order: Order) -> None:
        if isinstance(order, Evict):
            for victim in order.victims:
                self._interrupt(f"{Pod.kind()}/{victim.ticket.uid}")
        self._binder.carry_out(order)
        if isinstance(order, Bind):
            self._start(f"{Pod.kind()}/{order.ticket.uid}")
        for listener in self.listeners:
            listener(order)

    def _start(self, key: str) -> None:
        if job := self._waiting.pop(key, None):
            self.placed[job.pod.path] = job.pod, self.view.seats[key]
            self._running[key] = self.offline.now + job.seconds
            heapq.heappush(self._ends, _End(self._running[key], key))

    def _interrupt(self, key: str) -> None:
        pod = self.view.pods.get(key)
        if pod and pod.deleted is None:
            offered, _ = self.placed.pop(pod.path, (pod, None))
            pod = offered if pod.claims else pod  # Once bound, it lacks the resources that a claim serves.
            rest = self._running.pop(key, inf) - self.offline.now
            self._victims[key] = Job(as_served(unbound(pod, self.view.vendors)), rest)

    def _measure(self, entry: Entry) -> None:
        keys = {change.key for change in entry.changes}
        self.meter.note(self.view, keys, self.offline.now)
        for key in keys:
            if key not in self.view.pods:
                self.meter.forget(key)


def as_served(pod: Pod) -> Pod:
    """KAI's and Volcano's names stay, since they choose a pod's default queue."""
    return pod if pod.scheduler in GROUPING_SCHEDULERS else replace(pod, scheduler="allot")
