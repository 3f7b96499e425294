"""Paces the orders that are wanted."""

import heapq
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from itertools import count

from scheduler.dispatch.reconciler import DesiredOrder

FIRST_RETRY_SECONDS = 2
LONGEST_RETRY_SECONDS = 8
_RAREST_REPORT_SECONDS = 600
_LOOK_AGAIN_SECONDS = 0.5


@dataclass(eq=False)
class _Item:
    desired: DesiredOrder
    sendings: int = 0
    first_sent: float = 0
    last_sent: float = 0
    wanted: bool = True

    def pause(self) -> float:
        pause = min(FIRST_RETRY_SECONDS << min(self.sendings, 8), LONGEST_RETRY_SECONDS)
        if self.desired.urgent:
            return float(pause)
        # Kubernetes may refuse a report for good, as on a pod that is as large as etcd allows.
        return float(max(pause, min((self.last_sent - self.first_sent) / 4, _RAREST_REPORT_SECONDS)))


class _Lane:
    """Limits the orders in flight, so that a backlog waits here, where it is not mistaken for a loss."""

    def __init__(self) -> None:
        self._queue: list[tuple[float, int, _Item]] = []
        self._flying: dict[_Item, None] = {}  # In the order of sending.
        self._settled_at = self._settled_up_to = 0.0  # The last outcome, and the latest sending that has one.
        self._sequence = count()

    def add(self, item: _Item, due: float) -> None:
        heapq.heappush(self._queue, (due, next(self._sequence), item))

    def settle(self, item: _Item, now: float) -> None:
        item.wanted = False
        if item.sendings:
            self._settled_at, self._settled_up_to = now, max(self._settled_up_to, item.first_sent)
        self._flying.pop(item, None)

    def has_backlog(self, now: float) -> bool:
        return bool(self._queue) and self._queue[0][0] <= now

    def take(self, now: float, window: int) -> Iterator[DesiredOrder]:
        while self._flying and self._seems_lost(oldest := next(iter(self._flying)), now):
            del self._flying[oldest]
        while self.has_backlog(now) and len(self._flying) < window:
            item = heapq.heappop(self._queue)[2]
            if item in self._flying:
                self.add(item, now + _LOOK_AGAIN_SECONDS)
            elif item.wanted:
                self._flying[item] = None
                item.first_sent, item.last_sent = item.first_sent if item.sendings else now, now
                self.add(item, now + item.pause())
                item.sendings += 1
                yield item.desired

    def _seems_lost(self, item: _Item, now: float) -> bool:
        """While older orders keep settling, Kubernetes is only slow, and a repeat would slow it further."""
        silent = now - self._settled_at >= FIRST_RETRY_SECONDS
        overtaken = self._settled_up_to - item.last_sent >= FIRST_RETRY_SECONDS
        return overtaken or (silent and now - item.last_sent >= FIRST_RETRY_SECONDS)


class Outbox:
    def __init__(self) -> None:
        self._items: dict[Hashable, dict[str, _Item]] = {}
        self._urgent, self._other = _Lane(), _Lane()

    def set_desired(self, subject: Hashable, wants: Iterable[DesiredOrder], now: float) -> None:
        old, new = self._items.pop(subject, {}), {}
        for desired in wants:
            if item := old.pop(desired.key, None):
                item.desired = desired
            else:
                item = _Item(desired)
                self._lane(desired).add(item, now + desired.delay)
            new[desired.key] = item
        for item in old.values():
            self._lane(item.desired).settle(item, now)
        if new:
            self._items[subject] = new

    def take(self, now: float) -> list[DesiredOrder]:
        wants = list(self._urgent.take(now, window=256))
        return [*wants, *self._other.take(now, window=2 if self._urgent.has_backlog(now) else 32)]

    def _lane(self, desired: DesiredOrder) -> _Lane:
        return self._urgent if desired.urgent else self._other
