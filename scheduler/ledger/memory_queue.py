"""The queue of the in-memory ledger: the counterpart of queue.lua and claim.lua."""

from bisect import insort
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from scheduler.ledger import BACKLOG_SECONDS, BY_RANK_EVERY, CLAIM_SECONDS, INSIST_AFTER, PRECEDENCE_SECONDS
from schemas.ledger import Lane, Sleep


@dataclass(frozen=True)
class _Lease:
    owner: str
    since: float
    tier: str
    insists: bool


@dataclass
class _Shape:
    members: list[tuple[str, str]] = field(default_factory=list)  # (rank, key), sorted.
    sleep: Sleep | None = None
    rank: str = ""
    rest: float = 0
    fruitless: int = 0
    tried: int = 0  # The position at which it last had to wait, unless it has been placed from since.


class MemoryQueue:
    def __init__(self, on_empty: Callable[[str], None]) -> None:
        self.places: dict[str, tuple[str, str]] = {}  # key -> (shape, rank)
        self._shapes: dict[str, _Shape] = {}
        self._ready: dict[str, str] = {}  # shape -> rank
        self._claims: dict[str, _Lease] = {}
        self._sleepers: dict[str, set[str]] = {}
        self._alarms: dict[str, float] = {}
        self._stirred: set[str] = set()
        self._busy: dict[str, float] = {}
        self._backlog: float | None = None  # Since when every claim has left a shape waiting.
        self._claimed = 0
        self._on_empty = on_empty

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

    def expire(self, owner: str, now: float) -> None:
        for shape, lease in list(self._claims.items()):
            if lease.owner == owner or now - lease.since >= CLAIM_SECONDS:
                del self._claims[shape]
                self._stirred.add(shape)
        self._stirred.update(shape for shape, alarm in self._alarms.items() if alarm <= now)
        self._busy = {worker: at for worker, at in self._busy.items() if at > now - PRECEDENCE_SECONDS}

    def claim(self, owner: str, limit: int, now: float) -> tuple[str, tuple[str, ...]] | None:
        is_long = self._backlog is not None and now - self._backlog >= BACKLOG_SECONDS
        by_turn = is_long and self._claimed % BY_RANK_EVERY > 0
        while self._ready:
            _, rank, shape = min((by_turn and self._shapes[s].tried, r, s) for s, r in self._ready.items())
            if self._shapes[shape].rest <= now:
                break
            del self._ready[shape]
            self._alarms[shape] = self._shapes[shape].rest
        else:
            self._backlog = None
            return None
        if self._backlog is None:
            self._backlog, self._claimed = now, 0
        tier = rank.partition(":")[0]
        for lease in self._claims.values():
            precedes = lease.tier < tier or (lease.insists and lease.tier == tier)
            if precedes and now - lease.since < PRECEDENCE_SECONDS:
                return None
        state = self._shapes[shape]
        del self._ready[shape]
        self._claimed += 1
        if not self._ready:
            self._backlog = None
        self._claims[shape] = _Lease(owner, now, tier, state.fruitless >= INSIST_AFTER)
        self._busy[owner] = now
        return shape, tuple(key for _, key in state.members[:limit])

    def lane(self, owner: str) -> Lane:
        return Lane(number=sum(worker < owner for worker in self._busy), of=len(self._busy))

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
