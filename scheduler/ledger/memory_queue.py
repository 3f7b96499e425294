"""The queue of the in-memory ledger: the counterpart of queue.lua and claim.lua."""

from bisect import insort
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from scheduler.ledger import CLAIM_SECONDS, INSIST_AFTER, PRECEDENCE_SECONDS
from schemas.ledger import Claim, Lane, Sleep, Wakeup


@dataclass(frozen=True)
class _Lease:
    owner: str
    since: float
    rank: str
    waited: bool
    insists: bool


@dataclass
class _Shape:
    members: list[tuple[str, str]] = field(default_factory=list)  # (rank, key), sorted.
    sleep: Sleep | None = None
    rank: str = ""
    rest: float = 0
    fruitless: int = 0
    tried: int = 0  # The position of the view on which it last had to wait.


class MemoryQueue:
    def __init__(self, on_empty: Callable[[str], None], has_waited: Callable[[str], bool]) -> None:
        self.places: dict[str, tuple[str, str]] = {}  # key -> (shape, rank)
        self._shapes: dict[str, _Shape] = {}
        self._ready: dict[str, str] = {}  # shape -> rank
        self._claims: dict[str, _Lease] = {}
        self._sleepers: dict[str, set[str]] = {}
        self._alarms: dict[str, float] = {}
        self._stirred: set[str] = set()
        self._busy: dict[str, float] = {}
        self._on_empty, self._has_waited = on_empty, has_waited

    @property
    def has_work(self) -> bool:
        return bool(self._ready)

    def place(self, key: str, shape: str, rank: str) -> set[str]:
        """Move a key to a shape, or out of the queue. Return the shapes whose members changed."""
        old, new = self.places.get(key), (shape, rank) if shape else None
        if old == new:
            return set()
        if old:
            self._shapes[old[0]].members.remove((old[1], key))
            del self.places[key]
        if new:
            insort(self._shapes.setdefault(shape, _Shape()).members, (rank, key))
            self.places[key] = new
        changed = {place[0] for place in (old, new) if place}
        self._stirred |= changed
        return changed

    def wake_stirred(self, touched: Iterable[str]) -> None:
        for signal in touched:
            self._stirred.update(self._sleepers.get(signal, ()))
        for shape in sorted(self._stirred):
            self._wake(shape)
        self._stirred.clear()

    def expire(self, owner: str, now: float, wake: Wakeup) -> None:
        known = (shape for shape in wake.shapes if shape in self._shapes)
        self._stirred.update(shape for shape in known if self._shapes[shape].tried < wake.position)
        for shape, lease in list(self._claims.items()):
            if lease.owner == owner or now - lease.since >= CLAIM_SECONDS:
                del self._claims[shape]
                self._stirred.add(shape)
        self._stirred.update(shape for shape, alarm in self._alarms.items() if alarm <= now)
        self._busy = {worker: at for worker, at in self._busy.items() if at > now - PRECEDENCE_SECONDS}

    def claim(self, owner: str, limit: int, now: float, position: int) -> Claim | None:
        while (shape := self._first_ready()) and self._shapes[shape].rest > now:
            del self._ready[shape]
            self._alarms[shape] = self._shapes[shape].rest
        if shape is None:
            return None
        state, rank, waited = self._shapes[shape], self._ready[shape], self._has_waited(shape)
        for lease in self._claims.values():
            is_ahead = _tier(lease.rank) < _tier(rank) or (lease.rank < rank and (lease.waited or waited))
            precedes = is_ahead or (lease.insists and _tier(lease.rank) == _tier(rank))
            if precedes and now - lease.since < PRECEDENCE_SECONDS:
                return None
        del self._ready[shape]
        self._claims[shape] = _Lease(owner, now, rank, waited, state.fruitless >= INSIST_AFTER)
        self._busy[owner] = now
        following = self._first_ready()
        return Claim(
            shape=shape,
            keys=tuple(key for _, key in state.members[:limit]),
            position=position,
            rank=rank,
            next_rank=self._ready[following] if following and (waited or self._has_waited(following)) else "",
            lane=self._lane(owner),
        )

    def _first_ready(self) -> str | None:
        return min(self._ready, key=lambda shape: (self._ready[shape], shape), default=None)

    def _lane(self, owner: str) -> Lane:
        return Lane(number=sorted(self._busy).index(owner), of=len(self._busy))

    def release(self, shape: str, owner: str, *, waits: bool) -> bool:
        """End the owner's claim, or anyone's if the shape waits. If so, go on with `park` or `retry`."""
        if shape not in self._claims or not (waits or self._claims[shape].owner == owner):
            return False
        del self._claims[shape]
        return True

    def has_members(self, shape: str) -> bool:
        return bool(self._shapes[shape].members)

    def park(self, shape: str, sleep: Sleep, position: int, *, missed: bool) -> None:
        state = self._shapes[shape]
        state.rank, state.rest, state.fruitless, state.tried = sleep.rank, sleep.rest, 0, position
        if missed:
            self._wake(shape)
            return
        state.sleep = sleep
        for signal in (*sleep.signals, shape):
            self._sleepers.setdefault(signal, set()).add(shape)
        if sleep.alarm:
            self._alarms[shape] = sleep.alarm

    def retry(self, shape: str, *, fruitless: bool) -> None:
        state = self._shapes[shape]
        state.rest, state.tried, state.fruitless = 0, 0, state.fruitless + 1 if fruitless else 0
        self._wake(shape)

    def _wake(self, shape: str) -> None:
        if shape in self._claims:
            return
        state = self._shapes[shape]
        for signal in {*state.sleep.signals, shape} if state.sleep else ():
            self._sleepers[signal].discard(shape)
            if not self._sleepers[signal]:
                del self._sleepers[signal]
        state.sleep = None
        self._alarms.pop(shape, None)
        if state.members:
            self._ready[shape] = state.rank or state.members[0][0]
        else:
            self._ready.pop(shape, None)
            del self._shapes[shape]
            self._on_empty(shape)


def _tier(rank: str) -> str:
    return rank.partition(":")[0]
