"""Measures one run of a cluster, recorded or simulated, from its view."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import msgspec

from scheduler.core.pending import is_pending
from scheduler.core.queues.accounts import queue_of
from scheduler.core.queues.uses import Use, Uses, gpu_seconds, pods_resting_on
from scheduler.core.view.view import View
from schemas.dra.devices import ResourceSlice
from schemas.node import Node
from schemas.vendors.cards import card_counters


class QueueFigures(msgspec.Struct, frozen=True, kw_only=True):
    queue: str  # As DIALECT/NAME. Empty for the pods in none.
    placed: float  # These three are whole numbers, but in a mean over several runs.
    never_placed: float
    evictions: float
    mean_wait_seconds: float
    p95_wait_seconds: float
    longest_wait_seconds: float
    gpu_hours: float


class Figures(msgspec.Struct, frozen=True, kw_only=True):
    placed: int
    never_placed: int  # They left while waiting, or wait at the end.
    placed_otherwise: int  # On another node or other cards than in the recording, or in only one of the runs.
    evictions: int
    mean_wait_seconds: float  # From arrival to reservation, over the placed pods.
    p95_wait_seconds: float
    longest_wait_seconds: float
    mean_gpu_memory_allocated: float  # A share of all cards' memory, averaged over time.
    peak_gpu_memory_allocated: float
    mean_gpu_cores_allocated: float
    queues: list[QueueFigures]  # Empty if no pod was in one.


class Fate(msgspec.Struct, kw_only=True):
    node: str = ""  # Empty if it was never placed.
    cards: tuple[str, ...] = ()
    wait_seconds: float | None = None
    evicted: bool = False

    def has_place_of(self, other: "Fate") -> bool:
        return self.node == other.node and self.cards == other.cards


class _Gauge:
    """A sum over keys, and its integral over time."""

    def __init__(self) -> None:
        self.total, self.area = 0, 0.0
        self._parts: dict[str, int] = {}

    def set(self, key: str, amount: int) -> None:
        self.total += amount - self._parts.pop(key, 0)
        if amount:
            self._parts[key] = amount


@dataclass
class _Tally:
    """What became of some pods."""

    waits: Counter[float] = field(default_factory=Counter)  # Rounded, so that it does not grow with the run.
    waiting: int = 0  # With those that left meanwhile.
    evictions: int = 0
    gpu_seconds: float = 0

    def figures(self, queue: str) -> QueueFigures:
        placed = self.waits.total()
        return QueueFigures(
            queue=queue,
            placed=placed,
            never_placed=self.waiting,
            evictions=self.evictions,
            mean_wait_seconds=round(sum(wait * pods for wait, pods in self.waits.items()) / (placed or 1), 3),
            p95_wait_seconds=self._p95_wait(),
            longest_wait_seconds=max(self.waits, default=0),
            gpu_hours=round(self.gpu_seconds / 3600, 4),
        )

    def _p95_wait(self) -> float:
        needed, counted = 0.95 * self.waits.total(), 0
        for wait, pods in sorted(self.waits.items()):
            counted += pods
            if counted >= needed:
                return wait
        return 0.0


class _Arrival(NamedTuple):
    at: float
    queue: str


class Meter:
    def __init__(self, now: float) -> None:
        self.fates: dict[str, Fate] = {}  # Of the pods that waited or were evicted, until `forget`.
        self.placed_otherwise = 0
        self._now = now
        self._start = now
        self._waiting: dict[str, _Arrival] = {}
        self._all, self._queues = _Tally(), defaultdict[str, _Tally](_Tally)
        self._uses = Uses()
        self._peak = 0.0
        self._slice_nodes: dict[str, str] = {}  # By the key of each slice.
        self._memory, self._cores = _Gauge(), _Gauge()
        self._all_memory, self._all_cores = _Gauge(), _Gauge()

    def note(self, view: View, keys: Collection[str], now: float) -> None:
        """Take in the records that have changed in the view."""
        self._pass_time(now)
        for key in keys:
            if key.startswith("pod/"):
                self._note_pod(view, key)
            elif key.startswith("node/"):
                self._note_node(view, key)
            elif key.startswith(f"{ResourceSlice.kind()}/"):
                self._note_slice(view, key)
            for pod in pods_resting_on(view, key):
                self._note_pod(view, pod)
        self._charge(self._uses.note(view, keys, self._now), self._queues)

    def forget(self, key: str) -> Fate | None:
        self._waiting.pop(key, None)
        return self.fates.pop(key, None)

    def finish(self, now: float) -> Figures:
        """It may be called again later: the uses that are still open are charged to copies."""
        self._pass_time(now)
        tallies = defaultdict(_Tally, {name: replace(tally) for name, tally in self._queues.items()})
        self._charge(self._uses.open.values(), tallies)
        whole = self._all.figures("")
        queues = [tally.figures(name) for name, tally in sorted(tallies.items()) if tally != _Tally()]
        return Figures(
            placed=self._all.waits.total(),
            never_placed=self._all.waiting,
            placed_otherwise=self.placed_otherwise,
            evictions=self._all.evictions,
            mean_wait_seconds=whole.mean_wait_seconds,
            p95_wait_seconds=whole.p95_wait_seconds,
            longest_wait_seconds=whole.longest_wait_seconds,
            mean_gpu_memory_allocated=round(self._memory.area / (self._all_memory.area or 1), 4),
            peak_gpu_memory_allocated=round(self._peak, 4),
            mean_gpu_cores_allocated=round(self._cores.area / (self._all_cores.area or 1), 4),
            queues=queues if any(each.queue for each in queues) else [],
        )

    def _charge(self, uses: Iterable[Use], tallies: defaultdict[str, _Tally]) -> None:
        for account, seconds in gpu_seconds(uses, self._start, self._now).items():
            tallies[account.queue].gpu_seconds += seconds

    def _tallies(self, queue: str) -> tuple[_Tally, _Tally]:
        return self._all, self._queues[queue]

    def _pass_time(self, now: float) -> None:
        if now > self._now:
            self._peak = max(self._peak, self._memory.total / (self._all_memory.total or float("inf")))
            for gauge in (self._memory, self._cores, self._all_memory, self._all_cores):
                gauge.area += gauge.total * (now - self._now)
            self._now = now

    def _note_pod(self, view: View, key: str) -> None:
        pod, seat = view.pods.get(key), view.seats.get(key)
        seat = seat if seat and seat.in_now else None
        counters = {card_counters(grant.card) for grant in seat.grants} if seat else set()
        amounts = seat.amounts if seat else {}
        self._memory.set(key, sum(amounts.get(memory, 0) for memory, _, _ in counters))
        self._cores.set(key, sum(amounts.get(cores, 0) for _, cores, _ in counters))
        if key not in self.fates and pod and is_pending(pod, view.policy):
            self.fates[key], self._waiting[key] = Fate(), _Arrival(self._now, queue_of(view, pod))
            for tally in self._tallies(self._waiting[key].queue):
                tally.waiting += 1
        if seat and (fate := self.fates.get(key)):
            fate.node, fate.cards = seat.node, tuple(grant.card for grant in seat.grants)
            if pod and (arrival := self._waiting.pop(key, None)):
                fate.wait_seconds = float(f"{round(self._now - arrival.at, 3):.4g}")
                for tally in self._tallies(arrival.queue):
                    tally.waiting -= 1
                for tally in self._tallies(queue_of(view, pod)):  # Its queue may have come after it.
                    tally.waits[fate.wait_seconds] += 1
        if key in view.preemptors and (pod is None or pod.deleted is not None):
            fate = self.fates.setdefault(key, Fate())
            if not fate.evicted:
                use = self._uses.open.get(key)
                for tally in self._tallies(use.queue if use else ""):
                    tally.evictions += 1
            fate.evicted = True

    def _note_slice(self, view: View, key: str) -> None:
        name = self._slice_nodes.pop(key, "")
        if published := view.facts(ResourceSlice).get(key):
            name = self._slice_nodes[key] = published.node
        if name in view.nodes and (node := view.nodes[name].node):
            self._note_node(view, node.key)

    def _note_node(self, view: View, key: str) -> None:
        node = view.facts(Node).get(key)
        by_vendor = view.nodes[node.name].devices if node else {}
        cards = [card for devices in by_vendor.values() for card in devices.cards]
        self._all_memory.set(key, sum(card.memory_mib for card in cards))
        self._all_cores.set(key, sum(card.cores for card in cards))
