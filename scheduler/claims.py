"""Gets a worker the shape that is first in the queue, sleeping ones included."""

from collections import Counter
from collections.abc import Set

from msgspec.structs import replace

from scheduler.core.pending import is_behind, rank_of
from scheduler.core.sleepers.index import Sleeper
from scheduler.core.sleepers.turns import Turn, Turns
from scheduler.core.view.view import View
from scheduler.ledger import PRECEDENCE_SECONDS
from scheduler.mirror import Mirror
from scheduler.rate_limit import RateLimit
from scheduler.set_aside import SetAside
from schemas.gangs.membership import membership
from schemas.ledger import Claim, Commit, Sleep, Wakeup
from schemas.queues.queue import QUEUES_SIGNAL
from schemas.text import to_json

# An idle worker tries shapes again whose message may be out of date: this many a second, or a few at once.
REFRESHES_A_SECOND, REFRESHES_AT_ONCE = 4, 32
_PLANS_A_REFRESH = 64  # Each time that it has committed so many, it forgoes one.
_MOST_STALLED = 8  # Sleepers that an idle worker looks past, as other workers may be stuck on them.
_MOST_DEFERRALS = 8


def rank_to_keep(view: View, claim: Claim) -> str:
    """For a shape that is put to sleep undecided. A gang's rank does not follow from its members' facts."""
    is_gang = any(membership(view.pods[key]) for key in claim.keys[:1] if key in view.pods)
    return claim.rank if is_gang else ""


class Claims:
    def __init__(self, worker: str, mirror: Mirror, refreshes: RateLimit | None = None) -> None:
        self._worker, self._mirror, self._view = worker, mirror, mirror.view
        self.turns = Turns(mirror.view)
        self.has_parked = False  # The worker has put a shape to sleep, which its view may not show yet.
        self._refreshes = refreshes or RateLimit(REFRESHES_A_SECOND, REFRESHES_AT_ONCE)
        self._plans = 0  # Committed since it last forwent a refresh.
        self._deferred, self._deferred_at = Counter[str](), 0  # Shapes, since this revision of the view.
        self._first: Sleeper | None = None
        self._first_since = 0.0

    async def next(self, limit: int, now: float, *wake: str) -> Claim | None:
        """Claim the first shape that may fit. The view has then reached the claim's position.

        A claim without keys is over already: it was another queue's turn.
        """
        mirror, woken, is_last_look, was_overtaken = self._mirror, set(wake), False, False
        while True:
            first = self._first_sleeper(now, thoroughly=is_last_look)
            if first != self._first:
                self._first, self._first_since = first, now
            is_stalled = first is not None and now - self._first_since >= PRECEDENCE_SECONDS
            if first:
                woken.add(first.shape)
            wakeup = Wakeup(shapes=tuple(sorted(woken)), position=self._view.position)
            claiming = mirror.ledger.claim(self._worker, limit, now, wakeup)
            claim = await (mirror.stop_at(claiming) if was_overtaken else claiming)
            if claim is None:
                if is_stalled and len(woken) <= _MOST_STALLED and (behind := self._first_sleeper(now, woken)):
                    woken.add(behind.shape)
                    continue
                # Only once: a busy journal always has news, and at this `now` no rest or claim would end.
                if is_last_look or not await self._catch_news():
                    return None
                is_last_look = True
                woken.clear()
                continue
            await mirror.catch_up(claim.position)
            if not was_overtaken and self.turns.is_outdated(claim):
                # What freed the room may have made an earlier shape ready, which no view shows.
                was_overtaken = True
                continue
            pods, rival = self._judge(claim, now, woken if is_stalled else frozenset())
            if self._is_deferred(claim, pods):
                await self._defer(claim)
                return replace(claim, keys=())
            # One that was woken and not given to this worker is another's, which may have stalled.
            asleep = self._judge(claim, now, woken).rival if rival and rival.shape in woken else rival
            if asleep is None or asleep.rank > claim.rank:
                return self._up_to(claim, max(pods, 1), rival)
            woken.add(asleep.shape)  # It is entitled to the room first.

    async def refresh(self, limit: int, now: float) -> Claim | None:
        """Claim a sleeping shape only to bring its message up to date. It is for an idle worker."""
        shape = self.turns.stalest() if self._refreshes.next_turn(now) <= now else None
        if shape is None:
            return None
        self._refreshes.take(now)
        return await self.next(limit, now, shape)

    def count_plans(self, committed: int, now: float) -> None:
        """In a burst a worker is idle only for moments, and a message's numbers are outdated at once."""
        self._plans += committed
        if self._plans >= _PLANS_A_REFRESH:
            self._plans = 0
            if self._refreshes.next_turn(now) <= now:
                self._refreshes.take(now)

    async def _catch_news(self) -> bool:
        """The ledger cannot know of work that only a look at the latest changes shows."""
        if self.turns.is_empty and not self.has_parked:
            return False
        self.has_parked = False
        return (await self._mirror.advance() or self.turns.has_unseen_changes) and self.turns.has_news

    async def _defer(self, claim: Claim) -> None:
        """The ledger hands out shapes by rank. So one that is early sleeps until its queue's turn."""
        verdict = self.turns.deferral(claim)
        sleep = Sleep(
            verdict=to_json(verdict), signals=(QUEUES_SIGNAL,), rank=rank_to_keep(self._view, claim)
        )
        commit = Commit(position=verdict.position, owner=self._worker, shape=claim.shape, sleep=sleep)
        await self._mirror.ledger.commit(commit)
        await self._mirror.advance()

    def _is_deferred(self, claim: Claim, pods: int) -> bool:
        """Were the order ever to contradict itself, a shape would be woken and deferred for ever."""
        if pods:
            return False
        if self._deferred_at != self._view.revision:
            self._deferred_at, self._deferred = self._view.revision, Counter()
        self._deferred[claim.shape] += 1
        return self._deferred[claim.shape] <= _MOST_DEFERRALS

    def _first_sleeper(
        self, now: float, but: Set[str] = frozenset(), *, thoroughly: bool = False
    ) -> Sleeper | None:
        with SetAside("sleeping shapes"):  # A shape that this passes over is still refreshed.
            return self.turns.first(now, but, thoroughly=thoroughly)
        return None

    def _judge(self, claim: Claim, now: float, but: Set[str]) -> Turn:
        with SetAside("sleeping shapes"):
            return self.turns.judge(claim, now, but | {claim.shape})
        return Turn(len(claim.keys))

    def _up_to(self, claim: Claim, most: int, sleeper: Sleeper | None) -> Claim:
        """Where pods have had to wait, a batch ends at the first that another shape's pod goes before."""
        rival = min(filter(None, (claim.next_rank, sleeper.rank if sleeper else "")), default="")
        if not rival:
            return claim if most >= len(claim.keys) else replace(claim, keys=claim.keys[:most])
        pods, policy = self._view.pods, self._view.policy
        ahead = (
            key
            for key in claim.keys[1:most]
            if key in pods and not is_behind(rank_of(pods[key], policy), rival)
        )
        return replace(claim, keys=(claim.keys[0], *ahead))
