"""One run of a cluster with queues. No pod is dropped: it waits, and may reclaim its queue's share."""

from collections import deque
from collections.abc import Callable, Iterator
from math import inf
from statistics import fmean
from typing import NamedTuple

from msgspec.structs import replace

from allot.simulation.run import LIFETIMES, STEPS_PER_LIFETIME, Point, Protocol, Simulation
from allot.simulation.scenario import Scenario
from allot.simulation.timed import TICK_SECONDS, Job, TimedCluster, as_served
from scheduler.core.queues.past_use import saved_usage
from schemas.gangs.precedence import GROUPING_SCHEDULERS
from schemas.pod import Pod
from schemas.policy import Policy

HOUR = 3600  # A mean lifetime. Without churn the pods arrive over one hour, and stay for a second.


class _Arrival(NamedTuple):
    at: float  # In seconds from the start.
    pods: list[Pod]
    size: float
    seconds: float = inf


class QueuedSimulation(Simulation):
    """The same pods arrive in the same order as without queues."""

    def __init__(self, scenario: Scenario, policy: Policy, protocol: Protocol) -> None:
        super().__init__(scenario, policy, protocol)
        view = self._cluster.view
        usage = saved_usage(view)
        self._start = max(*(pod.created for pod in scenario.pods), usage.sums.until if usage else 0) + 60
        self._asked: float = self._cluster.allocated
        served = replace(policy, scheduler_name=(*policy.scheduler_name, *sorted(GROUPING_SCHEDULERS)))
        facts = [fact for table in view.fact_tables() for fact in table.values()]
        self._timed = TimedCluster(served, facts, self._start)

    def _ours(self, pod: Pod) -> Pod:
        return replace(as_served(pod), gated=False)

    def _fill(self, progress: Callable[[float], None]) -> None:
        run, capacity, load = self._run, self._cluster.capacity, self._protocol.load
        units, asked = [], self._asked
        for unit in self._arrivals():
            if load and asked >= load * capacity:
                break
            units.append(unit)
            asked += unit.size
        arrivals = deque(_Arrival(HOUR * i / len(units), *unit) for i, unit in enumerate(units))
        percent = int(100 * self._asked / capacity)
        run.curve.append(Point(self._asked / capacity, self._share()))
        for _ in self._ticks(arrivals, 2 * HOUR, progress):
            while 100 * self._asked >= (percent + 1) * capacity:
                percent += 1
                run.curve.append(Point(percent / 100, self._share()))
        run.allocated = self._share()
        if not load and self._asked / capacity > run.curve[-1].x:
            run.curve.append(Point(self._asked / capacity, run.allocated))

    def _churn(self, progress: Callable[[float], None]) -> None:
        run, rate, now = self._run, self._pods_per_load(), 0.0
        arrivals = deque[_Arrival]()
        for unit in self._arrivals():
            now, lifetime = now + self._random.expovariate(rate), self._random.expovariate(1)
            if now >= LIFETIMES:
                break
            arrivals.append(_Arrival(HOUR * now, *unit, HOUR * lifetime))
        for elapsed in self._ticks(arrivals, LIFETIMES * HOUR, progress):
            if elapsed % (HOUR // STEPS_PER_LIFETIME) == 0:
                run.curve.append(Point(elapsed / HOUR, self._share()))
        run.allocated = fmean(point.allocated for point in run.curve if point.x >= LIFETIMES / 2)

    def _ticks(self, arrivals: deque[_Arrival], end: int, progress: Callable[[float], None]) -> Iterator[int]:
        """Yield the seconds that have passed, once all is decided at that moment."""
        for elapsed in range(0, end + 1, TICK_SECONDS):
            jobs: list[Job] = []
            while arrivals and arrivals[0].at <= elapsed:
                arrival = arrivals.popleft()
                created = self._start + int(arrival.at)
                jobs += (Job(replace(pod, created=created), arrival.seconds) for pod in arrival.pods)
                self._asked += arrival.size
            self._run.offered += len(jobs)
            self._timed.tick(jobs)
            progress(elapsed / end)
            yield elapsed
        self._sum_up(self._start + end)

    def _sum_up(self, end: float) -> None:
        run, timed = self._run, self._timed
        run.queues = timed.meter.finish(end).queues
        run.placements = [self._placement(pod, seat) for pod, seat in timed.placed.values()]
        run.refusals.update(pod.condition.message for pod in timed.view.pods.values() if not pod.node)
        # A pod that ran from the start counts as offered once it is evicted.
        run.offered += sum(1 for key in self._cluster.view.seats if timed.has_evicted(key))

    def _share(self) -> float:
        return self._timed.allocated / self._cluster.capacity
