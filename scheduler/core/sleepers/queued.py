"""Follows the shapes that wait in queues, and names for each queue the first that its state could now help.

A release wakes no shape that a limit keeps back. Of the shapes of one kind only the first is looked at,
since the others would fail with it.
"""

from bisect import bisect_left, insort
from collections.abc import Iterator, Mapping
from functools import cache, partial
from itertools import islice
from math import inf
from typing import NamedTuple

from scheduler.core.gangs.precedence import precedence_of
from scheduler.core.pending import is_pending, shape_of
from scheduler.core.queues.accounts import Accounts
from scheduler.core.queues.limits import rooms_for
from scheduler.core.queues.reclaim import is_entitled
from scheduler.core.queues.tree import QueueNode
from scheduler.core.sleepers.index import Sleeper
from scheduler.core.victims.policy import outranks_any
from scheduler.core.view.indexes import Grouped, drained
from scheduler.core.view.node import Plane
from scheduler.core.view.view import Index, View
from schemas.decisions import InQueue, QueueNeed, Verdict
from schemas.fact import Fact
from schemas.gangs.group import Group
from schemas.node import Node
from schemas.pod import Pod
from schemas.queues.usage import Usage
from schemas.seat import Seat

_DEFERRED = ""  # The kind under which the shapes are filed that wait only for their turn.
# Any change can move any share. A busy worker looks at all queues once in this many shapes' worth of them.
_SHAPES_PER_CHANGE = 16


class _Waiter(NamedTuple):
    rank: str
    shape: str
    position: int  # Of the view on which it was last tried.
    rest: float
    need: QueueNeed | None


class QueuedSleepers(Index):
    def __init__(self, view: View) -> None:
        super().__init__(view)
        self._kinds: dict[str, dict[str, list[_Waiter]]] = {}  # By queue and kind, each by rank.
        self._filed: dict[str, InQueue] = {}
        self._firsts: dict[str, list[_Waiter]] = {}  # By queue: those that are worth an attempt, by rank.
        self._unchecked: set[str] = set()  # Queues.
        self.unseen_changes = 1
        # Positions from which a verdict takes the last such event into account:
        self._changed_at = view.position + 1  # A worker that is gone may have owed a shape its wake-up.
        self._freed_at: dict[str, int] = {}  # By leaf.
        self._any_freed_at = 0  # In a queue that is not known.
        self._reclaimed_at: dict[str, int] = {}  # By the claimant's queue.
        self._freed_below: dict[QueueNode, int] = {}
        self._edition = 0

    @property
    def has_news(self) -> bool:
        return bool(
            self._kinds and (self._unchecked or self._firsts or self.unseen_changes or self._freed_at)
        )

    def firsts(self, accounts: Accounts, now: float, *, thoroughly: bool) -> Iterator[Sleeper]:
        """Yield the first two shapes of each queue that are worth an attempt. One of them may be claimed."""
        self._note_freed(accounts)
        if self.unseen_changes > (0 if thoroughly else len(self._filed) // _SHAPES_PER_CHANGE):
            self.unseen_changes = 0
            self._unchecked.update(self._kinds)
        while self._unchecked:
            name = self._unchecked.pop()
            queue, kinds = accounts.tree.queues.get(name), self._kinds.get(name, {})
            self._firsts.pop(name, None)
            if queue and (worthy := self._worthy(accounts, queue, kinds)):
                self._firsts[name] = worthy
        for name, waiters in self._firsts.items():
            awake = (each for each in waiters if each.rest <= now)
            yield from (Sleeper(each.rank, each.shape, name) for each in islice(awake, 2))

    def stalest(self) -> str | None:
        """Name the shape that has longest failed to reclaim, although the cluster has changed since."""
        heads = (waiters[0] for kinds in self._kinds.values() for waiters in kinds.values())
        stale = (
            each
            for each in heads
            if each.need and each.need.was_entitled and each.position < self._changed_at
        )
        oldest = min(stale, key=lambda each: (each.position, each.rank), default=None)
        return oldest.shape if oldest else None

    def fact_changed(self, old: Fact | None, new: Fact | None) -> None:
        if not (self._kinds and isinstance(new or old, (Pod, Node, Group, Usage))):
            return
        if not (old and new and old.essence() == new.essence()):
            self._note_change()
            if isinstance(new or old, (Node, Group)):  # The cluster's size, or whose pods some are.
                self._any_freed_at = self._changed_at

    def devices_changed(self, node: str) -> None:
        if self._kinds:
            self._note_change()
            self._any_freed_at = self._changed_at

    def seat_committed(self, old: Seat | None, new: Seat | None) -> None:
        self._note_change()
        victims = filter(None, map(self.view.seats.get, new.victims)) if new else ()
        for seat in (*victims, old) if old and _may_free(old, new) else victims:
            self._freed_at[seat.charge.queue if seat.charge else ""] = self._changed_at
        if new and new.charge:
            self._unchecked.update(self._firsts if new.charge.counters else (), [new.charge.queue])
            if new.reclaims:
                self._reclaimed_at[new.charge.queue] = self._changed_at

    def verdict_changed(self, shape: str, new: Verdict | None) -> None:
        if old := self._filed.pop(shape, None):
            kinds = self._kinds[old.queue]
            for kind in _kinds_in(old):
                del kinds[kind][bisect_left(kinds[kind], (old.rank, shape), key=_in_order)]
                if not kinds[kind]:
                    del kinds[kind]
            if not kinds:
                del self._kinds[old.queue]
            self._unchecked.add(old.queue)
        if new and new.in_queue and (needs := _kinds_in(new.in_queue)):
            place = self._filed[shape] = new.in_queue
            for kind, need in needs.items():
                waiter = _Waiter(place.rank, shape, new.position, place.rest, need)
                insort(self._kinds.setdefault(place.queue, {}).setdefault(kind, []), waiter, key=_in_order)
            self._unchecked.add(place.queue)

    def _note_change(self) -> None:
        # While an entry is followed, the view still has the position of the one before.
        self._changed_at = self.view.position + 1
        self.unseen_changes += 1

    def _note_freed(self, accounts: Accounts) -> None:
        """Room below a shared limit goes by order, so all the queues under it are looked at now."""
        tree = accounts.tree
        if self._edition != accounts.editions:
            self._edition, self._freed_below, self._any_freed_at = accounts.editions, {}, self._changed_at
            self._reclaimed_at = {name: at for name, at in self._reclaimed_at.items() if name in tree.queues}
            self._unchecked.update(self._kinds)
        while self._freed_at:
            name, position = self._freed_at.popitem()
            leaf = tree.queues.get(name)
            leaf = leaf.payer if leaf else None
            if leaf is None and (accounts.had_unrecorded or tree.root.guaranteed):
                self._any_freed_at = max(position, self._any_freed_at)
                self._unchecked.update(self._kinds)
            for queue in {cap.queue for cap in leaf.fixed_caps} if leaf else ():
                self._freed_below[queue] = max(position, self._freed_below.get(queue, 0))
                self._unchecked.update(
                    each.id for each in (queue, *queue.descendants()) if each.id in self._kinds
                )

    def _worthy(
        self, accounts: Accounts, queue: QueueNode, kinds: Mapping[str, list[_Waiter]]
    ) -> list[_Waiter]:
        worthy = kinds.get(_DEFERRED, [])[:2]
        freed_at = max(self._any_freed_at, *(self._freed_below.get(each, 0) for each in queue.path))
        reclaimed_at, entitled = self._reclaimed_at.get(queue.id, 0), dict[object, bool]()
        lowest_priority = cache(partial(self._lowest_priority, accounts, queue))

        def may_make_room(need: QueueNeed) -> bool:
            """Only its own queue's pods free a limit. Pods in none add to what the guarantees leave."""
            if not (need.may_evict and outranks_any(self.view, need.priority)):
                return False
            return bool(accounts.tree.root.guaranteed) or lowest_priority() < need.priority

        for waiters in kinds.values():
            first, need = waiters[0], waiters[0].need
            if need is None or first.position >= self._changed_at:
                continue
            was_freed = need.is_limited and first.position < freed_at
            is_worthy = was_freed and (self._has_room(accounts, need) or may_make_room(need))
            if not is_worthy and need.may_evict and (not need.was_entitled or first.position < reclaimed_at):
                if need.ways not in entitled:
                    entitled[need.ways] = any(is_entitled(accounts, queue, dict(way)) for way in need.ways)
                is_worthy = entitled[need.ways]
            if is_worthy:
                worthy += (each for each in waiters[:2] if each.position < self._changed_at)
        return sorted(worthy, key=_in_order)

    def _lowest_priority(self, accounts: Accounts, queue: QueueNode) -> float:
        pods = filter(None, map(self.view.pods.get, accounts.seated_below(queue)))
        return min((precedence_of(self.view, pod).priority for pod in pods), default=inf)

    def _has_room(self, accounts: Accounts, need: QueueNeed) -> bool:
        pod = self.view.pods.get(need.pod)
        member = accounts.members.of(pod) if pod else None
        if member is None or member.queue is None:
            return True
        rooms = (rooms_for(accounts, member, dict(way), Plane.BOTH) for way in need.ways)
        return any(all(room.suffices for room in each) for each in rooms)


class Arrivals(Index):
    """Knows the queues that have pods which no worker has tried yet."""

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self._unfiled: set[str] = set()
        self._shapes = Grouped[str, str]()  # By queue and by a pod's key.
        self._queues: dict[str, str] = {}

    def queues(self, accounts: Accounts) -> Iterator[str]:
        view = self.view
        for key in drained(self._unfiled):
            pod = view.pods[key]
            member = accounts.members.of(pod)
            if member.queue and not member.refusal:
                self._queues[pod.key] = member.queue.id
                self._shapes.put(member.queue.id, pod.key, shape_of(pod, view.policy))
        for queue in list(self._shapes):
            while pods := self._shapes.of(queue):
                key = next(iter(pods))
                if key not in view.seats and pods[key] not in view.verdicts:
                    yield queue
                    break
                self._forget(key)

    def fact_changed(self, old: Fact | None, new: Fact | None) -> None:
        if isinstance(pod := new or old, Pod):
            self._forget(pod.key)
            if new and is_pending(pod, self.view.policy):
                self._unfiled.add(pod.key)

    def _forget(self, key: str) -> None:
        self._unfiled.discard(key)
        if key in self._queues:
            self._shapes.put(self._queues.pop(key), key, None)


def _kinds_in(place: InQueue) -> dict[str, QueueNeed | None]:
    if place.is_deferred:
        return {_DEFERRED: None}
    return {need.kind: need for need in place.needs if need.is_limited or need.may_evict}


def _in_order(waiter: _Waiter) -> tuple[str, str]:
    return waiter.rank, waiter.shape


def _may_free(old: Seat, new: Seat | None) -> bool:
    return new is None or old.amounts != new.amounts or (old.in_next and not new.in_next)
