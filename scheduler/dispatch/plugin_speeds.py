"""Times each node's device plugin, and keeps the result on the node, where every view finds it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import median

from scheduler.core.scoring.plugin_waits import PluginSpeeds
from scheduler.core.view.view import View
from scheduler.dispatch.binding import locks_by_vendor, needs_lock
from scheduler.dispatch.notes import annotate
from scheduler.dispatch.reconciler import DesiredOrder, Reconciler
from schemas import keys
from schemas.ledger import Table
from schemas.node import Node
from schemas.plugin_speed import LONGEST_SECONDS, PROMPT_SECONDS, USUAL_SECONDS, plugin_seconds
from schemas.seat import Seat, Stage

_SAMPLES = 3  # Their median is one measurement.
_TOLERANCE = 0.25  # A note that is off by no more than this share is not written again.
# A busy API server slows the plugin and the binder alike, and no other node would be faster.
_TIMES_THE_BINDER = 3


@dataclass
class _HandOver:
    """One pod's time with the plugin: from its Binding until the lock is free, as the journal shows them."""

    seat: Seat  # Its reservation.
    was_in_line: bool  # Otherwise the plugin had its burst allowance, and was faster than it stays.
    binder_seconds: float  # From its turn to its Binding.
    bound: float
    freed: float
    has_lock: bool = False

    def see(self, node: Node, now: float) -> None:
        """Nodes and pods are watched apart, so the lock may show after the Binding, or not at all."""
        if self.has_lock:
            self.freed = now
        self.has_lock = node.lock.ticket is not None and node.lock.ticket.order == self.seat.order


@dataclass
class _Plugin:
    newly_bound: list[Seat] = field(default_factory=list)
    last: _HandOver | None = None
    samples: list[float] = field(default_factory=list)
    unnoted: float | None = None  # A measurement that the node does not show yet.


class PluginTimer(Reconciler):
    """Its subjects are nodes' keys."""

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self._reserved: dict[str, Seat] = {}
        self._plugins: dict[str, _Plugin] = {}

    def on_change(self, table: Table, key: str) -> None:
        if table is Table.FACT and key in self._plugins:
            self.enqueue(key)
        elif table is Table.BOOKING:
            before, seat = self._reserved.pop(key, None), self.view.seats.get(key)
            if seat and seat.stage is Stage.RESERVED and needs_lock(self.view, seat):
                self._reserved[key] = seat
            elif before and seat and seat.stage is Stage.BOUND and (node := self.view.nodes[seat.node].node):
                self._plugins.setdefault(node.key, _Plugin()).newly_bound.append(before)
                self.enqueue(node.key)

    def reconcile(self, subject: str, now: float) -> Iterable[DesiredOrder]:
        node, plugin = self.view.facts(Node).get(subject), self._plugins[subject]
        if node is None:
            del self._plugins[subject]
            return
        if plugin.last:
            plugin.last.see(node, now)
        for seat in plugin.newly_bound:
            self._begin_hand_over(plugin, seat, node, now)
        plugin.newly_bound.clear()
        if len(plugin.samples) >= _SAMPLES:
            plugin.unnoted, plugin.samples = min(median(plugin.samples), LONGEST_SECONDS), []
        if plugin.unnoted is not None and _is_news(plugin.unnoted, plugin_seconds(node)):
            yield annotate(node, keys.PLUGIN_SECONDS, f"{plugin.unnoted:.2f}")
        else:
            plugin.unnoted = None

    def _begin_hand_over(self, plugin: _Plugin, seat: Seat, node: Node, now: float) -> None:
        """Only the next Binding proves that the last hand-over is over."""
        last = plugin.last
        if last and (sample := self._sample(last, node)) is not None:
            plugin.samples.append(sample)
        turn = max(seat.at, last.freed) if last else seat.at
        was_in_line = last is not None and seat.at < last.freed
        plugin.last = _HandOver(seat, was_in_line, binder_seconds=now - turn, bound=now, freed=now)
        plugin.last.see(node, now)

    def _sample(self, hand_over: _HandOver, node: Node) -> float | None:
        seconds = max(0, hand_over.freed - hand_over.bound)
        if PROMPT_SECONDS < seconds <= _TIMES_THE_BINDER * hand_over.binder_seconds:
            return None
        if hand_over.was_in_line:
            # A slow plugin's allowance also refills during the bind, so only the sum is its pace.
            return seconds + hand_over.binder_seconds if seconds > PROMPT_SECONDS else seconds
        # No pods queue for a plugin that counts as this slow, so lone ones must show its recovery.
        speeds = PluginSpeeds.of(self.view, min(locks_by_vendor(self.view, hand_over.seat)))
        believed = speeds.milliseconds[self.view.nodes[node.name].row] / 1000
        is_shunned = believed > max(self.view.policy.plugin_wait_seconds, USUAL_SECONDS)
        return max(seconds, USUAL_SECONDS) if is_shunned else None


def _is_news(seconds: float, noted: float | None) -> bool:
    return noted is None or abs(seconds - noted) > max(PROMPT_SECONDS, _TOLERANCE * noted)
