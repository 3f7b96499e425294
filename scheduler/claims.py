"""Gets a worker the shape that is first in the queue, sleeping ones included."""

from collections.abc import Container

from msgspec.structs import replace

from scheduler.core.pending import is_behind, rank_of
from scheduler.core.sleepers.index import Sleeper, SleeperIndex
from scheduler.ledger import PRECEDENCE_SECONDS
from scheduler.mirror import Mirror
from scheduler.rate_limit import RateLimit
from scheduler.set_aside import SetAside
from schemas.ledger import Claim, Wakeup

# An idle worker tries shapes again whose message may be out of date: this many a second, or a few at once.
REFRESHES_A_SECOND, REFRESHES_AT_ONCE = 4, 32
_MOST_STALLED = 8  # Sleepers that an idle worker looks past, as other workers may be stuck on them.


class Claims:
    def __init__(self, worker: str, mirror: Mirror) -> None:
        self._worker, self._mirror, self._view = worker, mirror, mirror.view
        self.sleepers = mirror.view.index(SleeperIndex)
        self.has_parked = False  # The worker has put a shape to sleep, which its view may not show yet.
        self._refreshes = RateLimit(REFRESHES_A_SECOND, REFRESHES_AT_ONCE)
        self._first: Sleeper | None = None
        self._first_since = 0.0

    async def next(self, limit: int, now: float, *wake: str) -> Claim | None:
        """Claim the first shape that may fit. The view has then reached the claim's position."""
        mirror, woken, has_caught_news = self._mirror, set(wake), False
        while True:
            first = self._first_sleeper(now)
            if first != self._first:
                self._first, self._first_since = first, now
            if first:
                woken.add(first.shape)
            wakeup = Wakeup(shapes=tuple(sorted(woken)), position=self._view.position)
            claim = await mirror.ledger.claim(self._worker, limit, now, wakeup)
            if claim is None:
                if behind := self._behind_stalled(now, woken):
                    woken.add(behind.shape)
                    continue
                # Only once: a busy journal always has news, and at this `now` no rest or claim would end.
                if has_caught_news or not await self._catch_news():
                    return None
                has_caught_news = True
                woken.clear()
                continue
            await mirror.catch_up(claim.position)
            # One that was woken and not given to this worker is another's, which may have stalled.
            rival = self._first_sleeper(now, but={claim.shape, *woken})
            if rival is None or rival.rank > claim.rank:
                return self._up_to(claim, self._first_sleeper(now, but={claim.shape}) if woken else rival)
            woken.add(rival.shape)  # It is entitled to the room first.

    async def refresh(self, limit: int, now: float) -> Claim | None:
        """Claim a sleeping shape only to bring its message up to date. It is for an idle worker."""
        shape = self.sleepers.stalest() if self._refreshes.next_turn(now) <= now else None
        if shape is None:
            return None
        self._refreshes.take(now)
        return await self.next(limit, now, shape)

    async def _catch_news(self) -> bool:
        """The ledger cannot know of work that only a look at the latest changes shows."""
        if self.sleepers.is_empty and not self.has_parked:
            return False
        self.has_parked = False
        return await self._mirror.advance() and self.sleepers.has_news

    def _behind_stalled(self, now: float, woken: set[str]) -> Sleeper | None:
        """Return the next sleeper, once the first has gone undecided for longer than it is waited for."""
        is_stalled = self._first and now - self._first_since >= PRECEDENCE_SECONDS
        return self._first_sleeper(now, but=woken) if is_stalled and len(woken) <= _MOST_STALLED else None

    def _first_sleeper(self, now: float, but: Container[str] = ()) -> Sleeper | None:
        with SetAside("sleeping shapes"):  # A shape that this passes over is still refreshed.
            return next((each for each in self.sleepers.worth_trying(now) if each.shape not in but), None)
        return None

    def _up_to(self, claim: Claim, sleeper: Sleeper | None) -> Claim:
        """Where pods have had to wait, a batch ends at the first that another shape's pod goes before."""
        rival = min(filter(None, (claim.next_rank, sleeper.rank if sleeper else "")), default="")
        if not rival:
            return claim
        pods, policy = self._view.pods, self._view.policy
        ahead = (
            key for key in claim.keys[1:] if key in pods and not is_behind(rank_of(pods[key], policy), rival)
        )
        return replace(claim, keys=(claim.keys[0], *ahead))
