"""The real cluster and Allot's version of it, side by side."""

from collections import Counter
from collections.abc import Callable, Sequence
from copy import deepcopy
from itertools import count

from msgspec.structs import replace

from allot.offline.cluster import Offline, at_once
from allot.offline.meter import Fate, Meter
from allot.recording.times import show_moment
from allot.recording.writer import Writer
from allot.replay.what_if import Rerun
from allot.reports.audit import overbookings, understatements
from allot.shadow.report import Lopsided, Report, Side
from scheduler.core.view.view import View
from schemas.events import Gone
from schemas.fact import Fact
from schemas.history import Baseline, TimedEntry
from schemas.ledger import Entry
from schemas.pod import Pod
from schemas.policy import Policy
from schemas.recording import FactChange

MOST_NAMED = 20

_EPOCH = "shadow"
_USUAL_SCHEDULERS = ("default-scheduler", "hami-scheduler", "kai-scheduler", "volcano")


def standing_in(policy: Policy, first: Sequence[Fact | Gone]) -> Policy:
    """Unless the settings name some, Allot stands in for the usual schedulers and all that pods name."""
    named = {fact.scheduler for fact in first if isinstance(fact, Pod)}
    schedulers = policy.scheduler_name or tuple(sorted(named.union(_USUAL_SCHEDULERS)))
    return replace(policy, scheduler_name=schedulers, extender_scheduler_name=())


class _Opened:
    """The cards and nodes that hold a share of any pod, over time."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._revision = -1
        self.cards = self.nodes = 0
        self.card_seconds = self.node_seconds = 0.0

    def look(self, seconds_since: float) -> None:
        self.card_seconds += self.cards * seconds_since
        self.node_seconds += self.nodes * seconds_since
        if self._revision != self._view.revision:
            self._revision = self._view.revision
            seats = [seat for seat in self._view.seats.values() if seat.in_now and seat.grants]
            self.cards = len({(seat.node, grant.card) for seat in seats for grant in seat.grants})
            self.nodes = len({seat.node for seat in seats})


class _StartedByOne:
    def __init__(self) -> None:
        self.counts = Counter[str]()  # By side.
        self.named: list[Lopsided] = []

    def note(self, pod: Pod, real: Fate | None, allot: Fate | None) -> None:
        real_node, allot_node = (fate.node if fate else "" for fate in (real, allot))
        if bool(real_node) != bool(allot_node):
            starter = "real" if real_node else "allot"
            self.counts[starter] += 1
            if self.counts[starter] <= MOST_NAMED:
                self.named.append(Lopsided(pod=pod.path, by=starter, node=real_node or allot_node))


class Trial:
    """The recording holds what really happened, so that a replay can decide it under any settings."""

    def __init__(
        self, policy: Policy, first: Sequence[Fact | Gone], now: float, write: Callable[[bytes], object]
    ) -> None:
        policy = standing_in(policy, first)
        self._start = self._now = self._looked_at = now
        self._versions = count(1)
        self._real, self._real_meter = Offline(policy, _EPOCH), Meter(now)
        self._allot = Rerun(policy, now)
        self._real_opened, self._allot_opened = _Opened(self._real.view), _Opened(self._allot.view)
        self._lopsided = _StartedByOne()
        self._disputed: dict[str, str] = {}
        self._real.mirror.listeners.append(self._measure)
        self._take(first)
        whole = at_once(self._real.ledger.snapshot())
        self._writer = Writer(write)
        baseline = Baseline(at=now, epoch=_EPOCH, position=whole.position, policy=policy)
        self._writer.checkpoint(baseline, whole.changes)
        self._real.mirror.listeners.append(self._record)
        self.look(now)

    def give(self, changes: Sequence[Fact | Gone], now: float) -> None:
        self._now = max(self._now, now)
        self._allot.wait_until(self._now)
        for change in changes:
            # One at a time, or a pod that came and was bound within a batch would never be seen waiting.
            self._take([change])

    def look(self, now: float) -> None:
        """Let time pass, and sample what costs a pass over the whole cluster."""
        self.give((), now)
        for opened in (self._real_opened, self._allot_opened):
            opened.look(self._now - self._looked_at)
        self._looked_at = self._now
        for drift in (*overbookings(self._real.view), *understatements(self._real.view)):
            if len(self._disputed) < MOST_NAMED:
                self._disputed.setdefault(drift.subject, f"{drift.subject} {drift.problem}")
        self._real.ledger.drop_tombstones()
        self._allot.drop_tombstones()

    def end_recording(self) -> None:
        self._writer.close(self._now)

    def report(self, now: float, evictions: int) -> Report:
        """Sum up the trial so far. The pods that are still there count as they stand."""
        self.look(now)
        lopsided = deepcopy(self._lopsided)
        for pod in sorted(self._real.view.pods.values(), key=lambda pod: pod.path):
            lopsided.note(pod, self._real_meter.fates.get(pod.key), self._allot.meter.fates.get(pod.key))
        real = self._side(self._real_meter, self._real_opened, lopsided.counts["real"])
        return Report(
            start=show_moment(self._start),
            end=show_moment(self._now),
            schedulers=self._real.view.policy.scheduler_name,
            real=replace(real, evictions=evictions),
            allot=self._side(self._allot.meter, self._allot_opened, lopsided.counts["allot"]),
            started_by_one=lopsided.named,
            books_differ=list(self._disputed.values()),
        )

    def _take(self, changes: Sequence[Fact | Gone]) -> None:
        pods = self._real.view.pods
        leaving = [pods[each.key] for each in changes if isinstance(each, Gone) and each.key in pods]
        # Its own versions, since those of Kubernetes go backwards when etcd is restored.
        self._real.observe([replace(each, version=str(next(self._versions))) for each in changes], self._now)
        facts = [FactChange(key=each.key, value=each if isinstance(each, Fact) else None) for each in changes]
        self._allot.give(facts, self._now, victims=())
        for pod in leaving:
            self._lopsided.note(pod, self._real_meter.forget(pod.key), self._allot.meter.forget(pod.key))

    def _side(self, meter: Meter, opened: _Opened, placed_only_here: int) -> Side:
        figures, seconds = meter.finish(self._now), (self._now - self._start) or 1
        return Side(
            placed=figures.placed,
            placed_only_here=placed_only_here,
            never_placed=figures.never_placed,
            evictions=figures.evictions,
            mean_wait_seconds=figures.mean_wait_seconds,
            p95_wait_seconds=figures.p95_wait_seconds,
            longest_wait_seconds=figures.longest_wait_seconds,
            mean_gpu_memory_allocated=figures.mean_gpu_memory_allocated,
            peak_gpu_memory_allocated=figures.peak_gpu_memory_allocated,
            mean_gpu_cores_allocated=figures.mean_gpu_cores_allocated,
            mean_cards_opened=round(opened.card_seconds / seconds, 2),
            mean_nodes_opened=round(opened.node_seconds / seconds, 2),
        )

    def _measure(self, entry: Entry) -> None:
        self._real_meter.note(self._real.view, {change.key for change in entry.changes}, self._now)

    def _record(self, entry: Entry) -> None:
        self._writer.entry(TimedEntry(at=self._now, position=entry.position, changes=entry.changes))
