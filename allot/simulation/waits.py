"""A made-up day in which pods wait, hold room and are moved. It runs the real worker and dispatcher."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from itertools import count, product
from random import Random
from statistics import fmean
from typing import NamedTuple

import msgspec
from msgspec.structs import replace
from rich.box import SIMPLE_HEAD
from rich.table import Table

from allot.simulation.timed import Job, TimedCluster
from allot.simulation.trace import trace_node, trace_pod
from schemas import keys
from schemas.evictions import MOVED, PREEMPTED
from schemas.orders import Bind, Evict, Order
from schemas.pod import Owner, Pod
from schemas.policy import Policy

NODES, HOURS, USUAL_LOAD = 12, 6, 1.1
_CARDS = 8
_START, _TICK_SECONDS, _HOUR = 1_800_000_000, 60, 3600


class _Kind(NamedTuple):
    name: str
    share: float  # Of the offered load.
    pods: int
    cards: int
    millis: tuple[int, ...]  # Thousandths of each card. One is drawn, as are the minutes.
    minutes: tuple[int, ...]  # A job's deadline, of which it uses 60 to 100%. Others have none.


_SERVICE = _Kind("service", share=0.15, pods=1, cards=1, millis=(250, 500), minutes=(120, 240, 480))
_SPOT = _Kind("spot", share=0.15, pods=1, cards=1, millis=(1000,), minutes=(120,))  # It may be evicted.
_JOB = _Kind("job", share=0.35, pods=1, cards=1, millis=(1000,), minutes=(20, 40, 60, 180))
_GANG = _Kind("gang", share=0.35, pods=4, cards=_CARDS, millis=(1000,), minutes=(60,))
_GANG_SLA = "5m"


class _Arrival(NamedTuple):
    at: int
    kind: _Kind
    pods: list[Pod]
    run_seconds: int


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
    recalls: float  # Borrowers that were evicted.
    moves: float


_FEATURES = ("backfill", "consolidation")
_LABELS = {
    "allocated_percent": "GPU in use, %",
    "mean_gang_wait_minutes": "Gang's mean wait, min",
    "longest_gang_wait_minutes": "Longest, min",
    "mean_job_wait_minutes": "Job's mean wait, min",
    "borrowers": "Borrowers",
    "recalls": "Of those evicted",
    "moves": "Moves",
}


def compare_waits(
    policy: Policy, load: float, seeds: list[int], next_run: Callable[[str], Callable[[float], None]]
) -> Iterator[Waits]:
    for consolidation, backfill in product((False, True), repeat=2):
        # A gang holds its room until it starts.
        own = replace(policy, backfill=backfill, consolidation=consolidation, sla_hold_seconds=1e6)
        name = f"backfill {backfill}, consolidation {consolidation}".lower()
        runs = [_Day(own).run(_arrivals(Random(seed), load), next_run(name)) for seed in seeds]
        figures = (field for field in Waits.__struct_fields__ if field not in _FEATURES)
        yield replace(
            runs[0], **{each: round(fmean(getattr(run, each) for run in runs), 1) for each in figures}
        )


def _arrivals(random: Random, load: float) -> list[_Arrival]:
    """Each kind comes as a Poisson process. The last is first in the list."""
    arrivals = []
    for kind in (_SERVICE, _SPOT, _JOB, _GANG):
        card_seconds = kind.pods * kind.cards * fmean(kind.millis) / 1000 * fmean(kind.minutes) * 60 * 0.8
        rate, at = load * kind.share * NODES * _CARDS / card_seconds, 0.0
        for number in count():
            at += random.expovariate(rate)
            if at >= HOURS * _HOUR:
                break
            name, seconds = f"{kind.name}-{number}", 60 * random.choice(kind.minutes)
            pods = list(_pods(kind, name, random.choice(kind.millis), seconds))
            arrivals.append(_Arrival(_START + int(at), kind, pods, int(seconds * random.uniform(0.6, 1))))
    return sorted(arrivals, key=lambda arrival: (arrival.at, arrival.pods[0].name), reverse=True)


def _pods(kind: _Kind, name: str, milli: int, deadline_seconds: int) -> Iterator[Pod]:
    for member in range(kind.pods):
        pod = trace_pod(f"{name}-{member}", 1000 * kind.cards, 4096 * kind.cards, kind.cards, milli)
        if kind is _SERVICE:
            yield replace(pod, owner=Owner(api_version="apps/v1", kind="ReplicaSet", name=name, uid=name))
        elif kind is _SPOT:
            yield replace(pod, annotations={keys.BACKFILL: keys.EVICTABLE})
        else:
            gang = {keys.GANG: name, keys.GANG_MINIMUM: str(kind.pods), keys.SLA_KEYS[0]: _GANG_SLA}
            yield replace(
                pod, active_deadline_seconds=deadline_seconds, annotations=gang if kind is _GANG else {}
            )


class _Day:
    def __init__(self, policy: Policy) -> None:
        nodes = (trace_node(f"n{i}", 96_000, 768 << 10, _CARDS, "A100") for i in range(NODES))
        self._cluster = TimedCluster(policy, nodes, _START, _TICK_SECONDS)
        self._cluster.listeners.append(self._count)
        self._view, self._offline = self._cluster.view, self._cluster.offline
        self._arrivals: dict[str, _Arrival] = {}  # By the key of the first pod of each.
        self._waits = defaultdict[_Kind, list[float]](list)  # In minutes, by kind.
        self._borrowers, self._evictions = 0, Counter[str]()  # The latter by reason.

    def run(self, arrivals: list[_Arrival], progress: Callable[[float], None]) -> Waits:
        self._arrivals = {arrival.pods[0].key: arrival for arrival in arrivals}
        end = _START + HOURS * _HOUR
        for now in range(_START, end + 1, _TICK_SECONDS):
            arrived: list[Job] = []
            while arrivals and arrivals[-1].at <= now:
                arrival = arrivals.pop()
                arrived += (Job(replace(pod, created=now), arrival.run_seconds) for pod in arrival.pods)
            self._cluster.tick(arrived)
            progress((now - _START) / (end - _START))
        allocated = self._cluster.meter.finish(end).mean_gpu_memory_allocated
        while self._view.verdicts and self._cluster.has_pods_to_end:
            self._cluster.tick(())
        gangs, jobs = self._waits[_GANG], self._waits[_JOB]
        return Waits(
            backfill=self._view.policy.backfill,
            consolidation=self._view.policy.consolidation,
            allocated_percent=100 * allocated,
            gangs=len(gangs),
            mean_gang_wait_minutes=fmean(gangs or [0]),
            longest_gang_wait_minutes=max(gangs, default=0),
            mean_job_wait_minutes=fmean(jobs or [0]),
            borrowers=self._borrowers,
            recalls=self._evictions[PREEMPTED],
            moves=self._evictions[MOVED],
        )

    def _count(self, order: Order) -> None:
        if isinstance(order, Evict):
            self._evictions[order.reason] += len(order.victims)
        elif isinstance(order, Bind):
            key = f"{Pod.kind()}/{order.ticket.uid}"
            if arrival := self._arrivals.get(key):
                self._waits[arrival.kind].append((self._offline.now - arrival.at) / 60)
            if key in self._view.borrowers:
                self._borrowers += 1


def draw_waits(results: list[Waits], load: float) -> Table:
    cluster = f"{NODES} nodes, {NODES * _CARDS} cards"
    table = Table(
        title=f"{cluster}, {HOURS} hours at {load:.0%} load, {results[0].gangs:g} gangs", box=SIMPLE_HEAD
    )
    table.add_column()
    for each in results:
        features = [name for name in _FEATURES if getattr(each, name)]
        table.add_column(" and\n".join(features) or "neither", justify="right")
    for field, label in _LABELS.items():
        table.add_row(label, *(f"{getattr(each, field):g}" for each in results))
    return table
