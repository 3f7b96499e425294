"""Paces the orders that are wanted."""

import heapq
import math
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from itertools import count, takewhile

from scheduler.dispatch.reconciler import DesiredOrder

FIRST_RETRY_SECONDS = 2
LONGEST_RETRY_SECONDS = 8
_RAREST_REPORT_SECONDS = 600
_LOOK_AGAIN_SECONDS = 0.5
_WINDOW, _SMALLEST_WINDOW = 256, 8  # Of orders in flight.
_RUN_ON = 32  # Beyond the window, for the rest of a gang.
_JITTER_SECONDS = 0.15  # A busy watch gathers changes for 0.1 s.


@dataclass(eq=False)
class _Item:
    desired: DesiredOrder
    sendings: int = 0
    first_sent: float = 0
    last_sent: float = 0
    wanted: bool = True

    def turn(self) -> float:
        if self.desired.turn is None:
            return 0
        # The orders of gangs that are stuck would fill the window, and no later gang would be bound.
        return self.desired.turn.at if self.sendings < 2 else math.inf

    def pause(self) -> float:
        pause = min(FIRST_RETRY_SECONDS << min(self.sendings, 8), LONGEST_RETRY_SECONDS)
        if self.desired.urgent:
            return float(pause)
        # Kubernetes may refuse a report for good, as on a pod that is as large as etcd allows.
        return float(max(pause, min((self.last_sent - self.first_sent) / 4, _RAREST_REPORT_SECONDS)))


class _Lane:
    """Limits the orders in flight, so that a backlog waits here, where it is not mistaken for a loss."""

    def __init__(self) -> None:
        self._later: list[tuple[float, int, _Item]] = []  # A heap, by when each is due.
        self._due: list[tuple[float, int, _Item]] = []  # A heap, by turn.
        self._flying: dict[_Item, None] = {}  # In the order of sending.
        self._settled_at = self._settled_up_to = 0.0  # The last outcome, and the latest sending that has one.
        self._sequence = count()

    def add(self, item: _Item, due: float) -> None:
        heapq.heappush(self._later, (due, next(self._sequence), item))

    def settle(self, item: _Item, now: float) -> None:
        item.wanted = False
        if item.sendings:
            self._settled_at, self._settled_up_to = now, max(self._settled_up_to, item.first_sent)
        self._flying.pop(item, None)

    def has_backlog(self, now: float) -> bool:
        while self._later and self._later[0][0] <= now:
            item = heapq.heappop(self._later)[2]
            heapq.heappush(self._due, (item.turn(), next(self._sequence), item))
        return bool(self._due)

    def take(self, now: float, window: int) -> Iterator[DesiredOrder]:
        for item in list(takewhile(lambda item: self._seems_lost(item, now), self._flying)):
            del self._flying[item]
        while self.has_backlog(now) and self._has_room(window):
            item = heapq.heappop(self._due)[2]
            if item in self._flying:
                self.add(item, now + _LOOK_AGAIN_SECONDS)
            elif item.wanted:
                self._flying[item] = None
                item.first_sent, item.last_sent = item.first_sent if item.sendings else now, now
                self.add(item, now + item.pause())
                item.sendings += 1
                yield item.desired

    def _has_room(self, window: int) -> bool:
        return len(self._flying) < window

    def _seems_lost(self, item: _Item, now: float) -> bool:
        """While older orders keep settling, Kubernetes is only slow, and a repeat would slow it further."""
        silent = now - self._settled_at >= FIRST_RETRY_SECONDS
        overtaken = self._settled_up_to - item.last_sent >= FIRST_RETRY_SECONDS
        return overtaken or (silent and now - item.last_sent >= FIRST_RETRY_SECONDS)


class _GangLane(_Lane):
    """Keeps no more in flight than Kubernetes answers promptly, so that the first gang's orders go first.

    With more, all gangs would advance together, and each would idle on its cards until the last is whole.
    """

    def __init__(self) -> None:
        super().__init__()
        self.window = _SMALLEST_WINDOW
        self._fastest = math.inf

    def _has_room(self, window: int) -> bool:
        """A gang that has begun goes on, so that its orders share their reads of the group and the epoch."""
        if super()._has_room(window):
            return True
        latest, upcoming = next(reversed(self._flying)), self._due[0][2]
        is_same_gang = not upcoming.sendings and upcoming.desired.turn == latest.desired.turn
        return is_same_gang and len(self._flying) < window + _RUN_ON

    def settle(self, item: _Item, now: float) -> None:
        if item in self._flying:
            seconds = now - item.last_sent
            self._fastest = min(self._fastest, seconds)
            if seconds <= 1.1 * self._fastest:
                step = 2  # Nothing queues at all.
            else:
                step = 1 if seconds <= 2 * self._fastest + _JITTER_SECONDS else -1
            self.window = min(max(self.window + step, _SMALLEST_WINDOW), _WINDOW)
        super().settle(item, now)
        if not (self._flying or self._due):
            self._fastest = math.inf  # The next burst may meet an API server of another speed.


class Outbox:
    def __init__(self) -> None:
        self._items: dict[Hashable, dict[str, _Item]] = {}
        self._urgent, self._gangs, self._other = _Lane(), _GangLane(), _Lane()

    def set_desired(self, subject: Hashable, orders: Iterable[DesiredOrder], now: float) -> None:
        old, new = self._items.pop(subject, {}), {}
        for desired in orders:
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
        urgent = [*self._urgent.take(now, _WINDOW), *self._gangs.take(now, self._gangs.window)]
        is_busy = self._urgent.has_backlog(now) or self._gangs.has_backlog(now)
        return [*urgent, *self._other.take(now, window=2 if is_busy else 32)]

    def _lane(self, desired: DesiredOrder) -> _Lane:
        if desired.turn is not None:
            return self._gangs
        return self._urgent if desired.urgent else self._other
