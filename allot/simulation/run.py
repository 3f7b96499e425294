"""One run: pods arrive in some order, are placed or dropped, and perhaps leave."""

import heapq
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import count
from random import Random
from typing import NamedTuple

from msgspec.structs import replace

from allot.offline.meter import QueueFigures
from allot.reports.top import occupancy
from allot.simulation.placer import Cluster
from allot.simulation.scenario import MOST_PODS, Scenario
from scheduler.core.gangs.gang import is_placed_singly
from scheduler.core.view.view import View
from schemas import keys
from schemas.errors import InputError
from schemas.gangs.membership import membership
from schemas.gangs.precedence import GROUPING_SCHEDULERS
from schemas.node import Node
from schemas.pod import Pod
from schemas.policy import Policy
from schemas.seat import Seat
from schemas.text import printable

LIFETIMES = 6  # How long a run with churn lasts. Its second half is measured.
STEPS_PER_LIFETIME = 20


class _Unit(NamedTuple):
    """A pod or a gang."""

    pods: list[Pod]
    size: float  # The GPU that it asks for, in thousandths of a card.


class _Departure(NamedTuple):
    at: float
    key: str


class Point(NamedTuple):
    x: float  # The load, or with churn the time.
    allocated: float


class Placement(NamedTuple):
    pod: str
    node: str
    cards: list[int]


@dataclass(frozen=True, kw_only=True)
class Protocol:
    load: float | None = None  # In capacities. Without it, each pod is offered once.
    seed: int | None = None  # Without it, the order is that of the files.
    churn: bool = False


@dataclass
class Run:
    cards: int
    # The share allocated at each percent of load, or with churn at even steps of time, and at the end.
    curve: list[Point] = field(default_factory=list)
    allocated: float = 0  # At the end, or with churn on average.
    offered: int = 0
    placements: list[Placement] = field(default_factory=list)
    refusals: Counter[str] = field(default_factory=Counter)
    cpu_seconds: float = 0
    queues: list[QueueFigures] = field(default_factory=list)


class Simulation:
    def __init__(self, scenario: Scenario, policy: Policy, protocol: Protocol) -> None:
        self._protocol, self._random = protocol, Random(protocol.seed)
        self._names: dict[str, str] = {}
        shuffles = protocol.seed is not None and not scenario.names_matter
        nodes = self._shuffled(scenario.nodes) if shuffles else scenario.nodes
        running = [pod for pod in scenario.pods if pod.node]
        now = max(pod.created for pod in scenario.pods) + 60  # A new gang briefly waits for its owner.
        self._cluster = Cluster(replace(policy, preemption=False), [*nodes, *scenario.others, *running], now)
        if not self._cluster.capacity:
            if unusable := self.unusable_nodes():
                raise InputError(f"no node has a healthy card. See {printable(unusable[0])}")
            raise InputError(
                "no node has a healthy card. In a CSV file, check the column gpu; "
                "a Node needs the annotation in which HAMi's device plugin registers its cards, "
                "to be selected by stock_plugin_nodes, or a ResourceSlice of its own"
            )
        self._units = self._group([pod for pod in scenario.pods if not pod.node and pod.deleted is None])
        self._lone = [unit for unit in self._units if self._can_be_copied(unit.pods[0])]
        self._mean_size = sum(unit.size for unit in self._lone) / (len(self._lone) or 1)
        self._run = Run(cards=self._cluster.capacity // 1000)
        self._check_length()

    def unusable_nodes(self) -> list[str]:
        """Name each node whose cards, or their use, cannot be read, with the cause."""
        unusable = []
        for node in occupancy(self._cluster.view).nodes:
            pools = (
                f"the pool of {each.driver} is unusable, as {each.problem}"
                for each in node.pools
                if each.problem
            )
            if problems := [*node.problems, *pools]:
                unusable.append(f"{node.name}: {problems[0]}")
        return unusable

    def run(self, progress: Callable[[float], None]) -> Run:
        """`progress` is told which share of the run is done."""
        started = time.process_time()
        if self._protocol.churn:
            self._churn(progress)
        else:
            self._fill(progress)
        self._run.cpu_seconds = time.process_time() - started
        return self._run

    def _fill(self, progress: Callable[[float], None]) -> None:
        cluster, run, load = self._cluster, self._run, self._protocol.load
        asked: float = cluster.allocated
        percent = int(100 * asked / cluster.capacity)
        run.curve.append(Point(asked / cluster.capacity, self._share()))
        for number, (pods, size) in enumerate(self._arrivals()):
            if load and asked >= load * cluster.capacity:
                break
            self._offer(pods)
            asked += size
            while 100 * asked >= (percent + 1) * cluster.capacity:
                percent += 1
                run.curve.append(Point(percent / 100, self._share()))
            progress(asked / (load * cluster.capacity) if load else number / len(self._units))
        run.allocated = self._share()
        if not load and asked / cluster.capacity > run.curve[-1].x:
            run.curve.append(Point(asked / cluster.capacity, run.allocated))

    def _churn(self, progress: Callable[[float], None]) -> None:
        """Time is in mean lifetimes. Poisson arrivals see the time average, so it is sampled at them."""
        run, now = self._run, 0.0
        leaving: list[_Departure] = []
        samples = []
        rate = self._pods_per_load()
        for pods, _ in self._arrivals():
            # Drawn for dropped pods too, so that every policy meets the same pods.
            now, lifetime = now + self._random.expovariate(rate), self._random.expovariate(1)
            while leaving and leaving[0].at <= now:
                self._cluster.remove(heapq.heappop(leaving).key)
            while len(run.curve) <= min(now, LIFETIMES) * STEPS_PER_LIFETIME:
                run.curve.append(Point(len(run.curve) / STEPS_PER_LIFETIME, self._share()))
            if now >= LIFETIMES / 2:
                samples.append(self._share())
            if now >= LIFETIMES:
                break
            for pod in self._offer(pods):
                heapq.heappush(leaving, _Departure(now + lifetime, pod.key))
            progress(now / LIFETIMES)
        run.allocated = sum(samples) / len(samples)

    def _offer(self, pods: list[Pod]) -> list[Pod]:
        placed, refusal = self._cluster.offer(pods)
        run = self._run
        run.offered += len(pods)
        if len(placed) < len(pods):
            run.refusals[refusal] += len(pods) - len(placed)
        run.placements += (self._placement(pod, seat) for pod, seat in placed)
        return [pod for pod, _ in placed]

    def _placement(self, pod: Pod, seat: Seat) -> Placement:
        name = pod.name if pod.namespace == "default" else pod.path
        return Placement(name, self._names.get(seat.node, seat.node), self._cluster.card_indices(seat))

    def _arrivals(self) -> Iterator[_Unit]:
        """Yield each unit once. Under a load, go on for ever with copies of random pods."""
        if self._protocol.seed is not None:
            self._random.shuffle(self._units)
        yield from self._units
        if not self._protocol.load:
            return
        for number in count(1):
            (pod,), size = self._random.choice(self._lone)
            yield _Unit([replace(pod, uid=f"{pod.uid}~{number}", name=f"{pod.name}~{number}")], size)

    def _group(self, pods: list[Pod]) -> list[_Unit]:
        """Gather each gang at its first member."""
        units: dict[str, list[Pod]] = {}
        for pod in pods:
            units.setdefault(_gang_of(self._cluster.view, pod) or pod.key, []).append(self._ours(pod))
        return [_Unit(unit, sum(map(self._cluster.size_of, unit))) for unit in units.values()]

    def _can_be_copied(self, pod: Pod) -> bool:
        """A copy of a pod that names its claim would only share the same devices."""
        return not _gang_of(self._cluster.view, pod) and all(entry.template for entry in pod.claims)

    def _ours(self, pod: Pod) -> Pod:
        """Every pod counts as Allot's, and as ungated."""
        ours = replace(pod, scheduler="allot", gated=False)
        if pod.owner and pod.scheduler in GROUPING_SCHEDULERS:  # That name made it follow its workload.
            return replace(ours, annotations=pod.annotations | {keys.FOLLOW_WORKLOAD: "true"})
        return ours

    def _shuffled(self, nodes: list[Node]) -> list[Node]:
        """Rename the nodes in a random order, since ties between them go by name."""
        renamed = {f"{i:07}": node for i, node in enumerate(self._random.sample(nodes, len(nodes)))}
        self._names = {name: node.name for name, node in renamed.items()}
        return [replace(node, name=name) for name, node in renamed.items()]

    def _pods_per_load(self) -> float:
        return (self._protocol.load or 0) * self._cluster.capacity / self._mean_size

    def _check_length(self) -> None:
        if not self._protocol.load:
            return
        if not self._mean_size:
            raise InputError(
                "a load is made of copies of pending pods that ask for GPUs, are in no gang and name no "
                "ResourceClaim but by a template, and the input has none. "
                "Add some, or offer the running pods again with --repack"
            )
        if (pods := self._pods_per_load() * (LIFETIMES if self._protocol.churn else 1)) > MOST_PODS:
            raise InputError(
                f"this load takes {pods:,.0f} pods, and the limit is {MOST_PODS:,}. Lower --load"
            )

    def _share(self) -> float:
        return self._cluster.allocated / self._cluster.capacity


def _gang_of(view: View, pod: Pod) -> str:
    member = membership(pod)
    return member.gang.shape if member and not is_placed_singly(member.gang, view) else ""
