"""A made-up day in which pods wait, hold room and are moved. It runs the real worker and dispatcher."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import count, product
from random import Random
from statistics import fmean
from typing import NamedTuple

import msgspec
from msgspec.structs import replace
from rich.box import SIMPLE_HEAD
from rich.table import Table

from allot.offline.cluster import InstantBinder, OfflineCluster
from allot.offline.meter import Meter
from allot.simulation.trace import trace_node, trace_pod
from schemas import keys
from schemas.events import Gone
from schemas.ledger import Entry
from schemas.orders import Bind, Evict, Order
from schemas.pod import Owner, Pod
from schemas.policy import Policy

NODES, HOURS, USUAL_LOAD = 12, 12, 0.9
_CARDS = 8
_START, _TICK_SECONDS, _HOUR = 1_800_000_000, 60, 3600


class _Kind(NamedTuple):
    name: str
    share: float  # Of the offered load.
    pods: int
    cards: int
    millis: tuple[int, ...]  # Thousandths of each card. One is drawn, as are the minutes.
    minutes: tuple[int, ...]  # A job's deadline, of which it uses 60 to 100%. A service has none.


_SERVICE = _Kind("service", share=0.15, pods=1, cards=1, millis=(250, 500), minutes=(120, 240, 480))
_JOB = _Kind("job", share=0.5, pods=1, cards=1, millis=(1000,), minutes=(20, 40, 60, 180))
_GANG = _Kind("gang", share=0.35, pods=4, cards=_CARDS, millis=(1000,), minutes=(60,))
_GANG_SLA = "5m"


class _Arrival(NamedTuple):
    at: int
    name: str
    pods: list[Pod]
    run_seconds: int


class _Ending(NamedTuple):
    at: float
    key: str


class Waits(msgspec.Struct, frozen=True, kw_only=True):
    """One choice of the two settings. Figures are means over the seeds."""

    backfill: bool
    consolidation: bool
    allocated_percent: float  # Averaged over the hours in which pods arrive.
    gangs: float
    mean_gang_wait_minutes: float
    longest_gang_wait_minutes: float
    mean_job_wait_minutes: float
    borrowers: float
    moves: float


def compare_waits(
    policy: Policy, load: float, seeds: list[int], next_run: Callable[[str], Callable[[float], None]]
) -> Iterator[Waits]:
    for consolidation, backfill in product((False, True), repeat=2):
        # A gang holds its room until it starts.
        own = replace(policy, backfill=backfill, consolidation=consolidation, sla_hold_seconds=1e6)
        name = f"backfill {backfill}, consolidation {consolidation}".lower()
        runs = [_Day(own).run(_arrivals(Random(seed), load), next_run(name)) for seed in seeds]
        figures = (field for field in Waits.__struct_fields__ if field not in ("backfill", "consolidation"))
        yield replace(
            runs[0], **{each: round(fmean(getattr(run, each) for run in runs), 1) for each in figures}
        )


def _arrivals(random: Random, load: float) -> list[_Arrival]:
    """Each kind comes as a Poisson process. The last is first in the list."""
    arrivals = []
    for kind in (_SERVICE, _JOB, _GANG):
        card_seconds = kind.pods * kind.cards * fmean(kind.millis) / 1000 * fmean(kind.minutes) * 60 * 0.8
        rate, at = load * kind.share * NODES * _CARDS / card_seconds, 0.0
        for number in count():
            at += random.expovariate(rate)
            if at >= HOURS * _HOUR:
                break
            name, seconds = f"{kind.name}-{number}", 60 * random.choice(kind.minutes)
            pods = list(_pods(kind, name, random.choice(kind.millis), seconds))
            arrivals.append(_Arrival(_START + int(at), name, pods, int(seconds * random.uniform(0.6, 1))))
    return sorted(arrivals, key=lambda arrival: (arrival.at, arrival.name), reverse=True)


def _pods(kind: _Kind, name: str, milli: int, deadline_seconds: int) -> Iterator[Pod]:
    for member in range(kind.pods):
        pod = trace_pod(f"{name}-{member}", 1000 * kind.cards, 4096 * kind.cards, kind.cards, milli)
        if kind is _SERVICE:
            yield replace(pod, owner=Owner(api_version="apps/v1", kind="ReplicaSet", name=name, uid=name))
            continue
        notes = {keys.GANG: name, keys.GANG_MINIMUM: str(kind.pods), keys.SLA_KEYS[0]: _GANG_SLA}
        yield replace(
            pod, active_deadline_seconds=deadline_seconds, annotations=notes if kind is _GANG else {}
        )


class _Day:
    def __init__(self, policy: Policy) -> None:
        self._cluster = OfflineCluster(policy, _START)
        self._view, self._binder = self._cluster.view, InstantBinder(self._cluster)
        self._meter = Meter(_START)
        self._cluster.mirror.listeners.append(self._measure)
        self._origins: dict[str, _Arrival] = {}  # By a pod's key.
        self._ends: dict[
            str, float
        ] = {}  # By an arrival's name. A replacement runs for the rest of the time.
        self._endings: list[_Ending] = []  # A heap.
        self._waits = defaultdict[str, list[float]](list)  # In minutes, by kind.
        self._borrowers = self._moves = 0

    def run(self, arrivals: list[_Arrival], progress: Callable[[float], None]) -> Waits:
        cluster, expected = self._cluster, len(arrivals)
        self._binder.publish(*(trace_node(f"n{i}", 96_000, 768 << 10, _CARDS, "A100") for i in range(NODES)))
        while cluster.now < _START + HOURS * _HOUR:
            self._tick(arrivals)
            progress((cluster.now - _START) / (HOURS * _HOUR))
        allocated = self._meter.figures(cluster.now).mean_gpu_memory_allocated
        while len(self._ends) < expected and (self._endings or self._view.holds):
            self._tick(arrivals)
        gangs, jobs = self._waits[_GANG.name], self._waits[_JOB.name]
        return Waits(
            backfill=self._view.policy.backfill,
            consolidation=self._view.policy.consolidation,
            allocated_percent=100 * allocated,
            gangs=len(gangs),
            mean_gang_wait_minutes=fmean(gangs or [0]),
            longest_gang_wait_minutes=max(gangs, default=0),
            mean_job_wait_minutes=fmean(jobs or [0]),
            borrowers=self._borrowers,
            moves=self._moves,
        )

    def _tick(self, arrivals: list[_Arrival]) -> None:
        cluster = self._cluster
        cluster.now += _TICK_SECONDS
        self._binder.end_victims()
        while self._endings and self._endings[0].at <= cluster.now:
            self._binder.publish(Gone(key=heapq.heappop(self._endings).key, version=""))
        while arrivals and arrivals[-1].at <= cluster.now:
            arrival = arrivals.pop()
            for pod in arrival.pods:
                self._create(pod, arrival)
        cluster.settle(self._carry_out)

    def _create(self, pod: Pod, origin: _Arrival) -> None:
        self._origins[pod.key] = origin
        self._binder.publish(replace(pod, created=int(self._cluster.now)))

    def _carry_out(self, order: Order) -> None:
        self._binder.carry_out(order)
        if isinstance(order, Bind):
            self._started(f"{Pod.kind()}/{order.ticket.uid}")
        for victim in order.victims if isinstance(order, Evict) else ():
            self._moves += 1
            origin, name = self._origins[f"{Pod.kind()}/{victim.ticket.uid}"], f"{victim.ticket.uid}~"
            self._create(replace(origin.pods[0], uid=name, name=name), origin)

    def _started(self, key: str) -> None:
        origin, now = self._origins[key], self._cluster.now
        if origin.name not in self._ends:
            self._ends[origin.name] = now + origin.run_seconds
            self._waits[origin.name.partition("-")[0]].append((now - origin.at) / 60)
        if key in self._view.borrowers:
            self._borrowers += 1
        heapq.heappush(self._endings, _Ending(self._ends[origin.name], key))

    def _measure(self, entry: Entry) -> None:
        self._meter.note(self._view, {change.key for change in entry.changes}, self._cluster.now)


def draw_waits(results: list[Waits], load: float) -> Table:
    caption = (
        f"{NODES} nodes, {NODES * _CARDS} cards, {HOURS} hours at {load:.0%} load, {results[0].gangs:g} gangs"
    )
    table = Table(title=caption, box=SIMPLE_HEAD)
    waits = ("Gang's wait\nmean", "Gang's wait\nlongest", "Job's wait\nmean")
    for heading in ("Backfill", "Consoli-\ndation", "Allocated", *waits, "Loans", "Moves"):
        table.add_column(heading, justify="right")
    for each in results:
        minutes = (each.mean_gang_wait_minutes, each.longest_gang_wait_minutes, each.mean_job_wait_minutes)
        table.add_row(
            *("on" if is_on else "off" for is_on in (each.backfill, each.consolidation)),
            f"{each.allocated_percent:.1f}%",
            *(f"{wait:.0f} min" for wait in minutes),
            f"{each.borrowers:.0f}",
            f"{each.moves:.0f}",
        )
    return table
