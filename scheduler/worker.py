"""The worker's loop, on either ledger: follow the journal, claim a shape, decide, commit."""

import time
from dataclasses import dataclass

from msgspec.structs import replace

from scheduler.claims import Claims, rank_to_keep
from scheduler.commits import commit_for, transaction_for, update_for
from scheduler.core.actions.moves import placeholder_upkeep
from scheduler.core.actions.stand_aside import withdrawn_reservations
from scheduler.core.pauses import is_called_off
from scheduler.core.plan import Decision, Plan
from scheduler.core.reasons import Wait
from scheduler.core.scoring.cache import lane_for
from scheduler.core.scoring.least_waste.mix import next_mix
from scheduler.core.view.view import View
from scheduler.mirror import Mirror
from scheduler.rate_limit import RateLimit
from scheduler.selectors import SLICE_SECONDS, evaluate_selectors
from scheduler.set_aside import SetAside, decide_or_set_aside, set_aside
from schemas.ledger import WHOLE_ROAD, Claim, Commit, Delivery, Entry

LARGEST_BATCH = 64
MOST_FUTILE_ROUNDS = 8


@dataclass(frozen=True)
class Outcome:
    claim: Claim
    decision: Decision
    accepted: int  # How many of the decision's plans the ledger took.
    commit_seconds: float = 0

    @property
    def conflicted(self) -> bool:
        return self.accepted < len(self.decision.plans)


@dataclass(frozen=True)
class _LosingStreak:
    """The rounds in a row that one shape has lost."""

    shape: str = ""
    revision: int = 0  # Of the view on which the last was decided.
    futile: int = 0  # Those that it lost although no fact or seat had changed, and so to no rival.

    def continued(self, shape: str, revision: int) -> "_LosingStreak":
        if shape != self.shape:
            return _LosingStreak(shape, revision)
        return _LosingStreak(shape, revision, self.futile + 1 if revision == self.revision else self.futile)


class Worker:
    def __init__(
        self, name: str, mirror: Mirror, refreshes: RateLimit | None = None, *, is_live: bool = False
    ) -> None:
        """Only for a live one does time pass while it works."""
        self.name, self.mirror, self._is_live = name, mirror, is_live
        self._batch = LARGEST_BATCH
        self._collides = False  # It has lost a plan since it was last idle.
        self._streak = _LosingStreak()
        self._claims = Claims(name, mirror, refreshes)
        self._vain_rounds = 0  # Since it was last idle, of shapes that were woken and had to wait again.

    def may_have_work(self, entry: Entry) -> bool:
        return entry.work or self._claims.turns.has_news

    async def step(self, now: float) -> Outcome | None:
        """Decide one shape, if one is ready."""
        ledger, view = self.mirror.ledger, self.mirror.view
        if plan := withdrawn_reservations(view):
            await self._commit_alone(plan)
        if view.pauses and (
            called_off := [key for key, hold in view.holds.items() if is_called_off(view, hold)]
        ):
            await self._commit_alone(Plan(seats=dict.fromkeys(called_off)))
        if view.placeholders and (due := placeholder_upkeep(view, now)):
            await self._commit_alone(due)
        if mix := next_mix(view):
            await ledger.apply(Delivery(updates=(update_for(mix, view.policy, view.vendors),)))
        claim = await self._claims.next(self._batch, now)
        if claim is None:
            self._collides, self._vain_rounds = False, 0
            claim = await self._claims.refresh(self._batch, now)
        if claim is None:
            return None
        if not claim.keys:
            return Outcome(claim, Decision(), 0)
        streak = self._streak.continued(claim.shape, view.revision)
        is_stuck = streak.futile >= MOST_FUTILE_ROUNDS
        if is_stuck:
            decision, commit = self._park(claim, now)
        elif self._is_live and view.claims.classes and not self._knows_selectors(claim):
            decision, commit = self._put_off(claim, now)
        else:
            decision, commit = self._decide(claim, now)
        sent = time.perf_counter()
        outcome = Outcome(claim, decision, await ledger.commit(commit), time.perf_counter() - sent)
        self._claims.has_parked |= decision.wait is not None
        self._claims.count_plans(outcome.accepted, now)
        if outcome.conflicted:
            # What follows a conflict in its batch is wasted, so batches shrink while workers collide.
            self._batch, self._collides, self._streak = max(1, self._batch // 4), True, streak
        else:
            self._batch, self._streak = min(LARGEST_BATCH, self._batch * 2), _LosingStreak()
        return outcome

    async def _commit_alone(self, plan: Plan) -> None:
        """Commit upkeep that belongs to no shape's round."""
        view = self.mirror.view
        await self.mirror.ledger.commit(
            Commit(position=view.position, transactions=(transaction_for(view, plan),))
        )
        await self.mirror.advance()

    def _decide(self, claim: Claim, now: float) -> tuple[Decision, Commit]:
        view = self.mirror.view
        lane = lane_for(view, claim.lane) if self._collides else WHOLE_ROAD
        decision = decide_or_set_aside(view, claim.keys, now, lane)
        if decision.wait and not decision.plans and _was_tried(view, claim.shape):
            # Only if such rounds keep the worker busy do they rest, or nothing behind them would be decided.
            self._vain_rounds += 1
            decision = Decision(wait=decision.wait.plus(Wait.resting(self._vain_rounds, now)), lane=lane)
        return decision, commit_for(view, claim, decision, self.name, now)

    def _knows_selectors(self, claim: Claim) -> bool:
        with SetAside("selectors"):
            return evaluate_selectors(self.mirror.view, claim.keys)
        return True  # The decision then fails in the same way, and tells the pod.

    def _put_off(self, claim: Claim, now: float) -> tuple[Decision, Commit]:
        view, until = self.mirror.view, now + 2 * SLICE_SECONDS
        decision = Decision(wait=Wait(alarm=until, rest=until, rank=rank_to_keep(view, claim)))
        return decision, replace(commit_for(view, claim, decision, self.name, now), note="")

    def _park(self, claim: Claim, now: float) -> tuple[Decision, Commit]:
        """The shape would stay first in the queue for ever, and nothing behind it would be decided."""
        view = self.mirror.view
        decision = set_aside(view, claim.keys, now, "with a plan that the ledger keeps refusing")
        # The core was not asked, so there is no round to replay.
        return decision, replace(commit_for(view, claim, decision, self.name, now), note="")


def _was_tried(view: View, shape: str) -> bool:
    """A round that only ranks a gang gives no reason."""
    return shape in view.verdicts and bool(view.verdicts[shape].condition.reason)
