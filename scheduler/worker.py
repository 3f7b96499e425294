"""The worker's loop, on either ledger: follow the journal, claim a shape, decide, commit."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from scheduler.bookkeeping import commit_for, update_for
from scheduler.core.decide import decide
from scheduler.core.lanes import lane_for
from scheduler.core.plan import Decision
from scheduler.core.view import View
from scheduler.core.waste.arrivals import next_mix
from scheduler.ledger import JournalGapError, Ledger
from schemas.ledger import WHOLE_ROAD, Claim, Delivery, Entry
from schemas.policy import Policy

LARGEST_BATCH = 64


class Mirror:
    """Keeps a view in step with a ledger's journal. Several tasks may advance it at once."""

    def __init__(self, ledger: Ledger, view: View) -> None:
        self.ledger, self.view = ledger, view
        self.listeners: list[Callable[[Entry], None]] = []  # Each is called after the view has the entry.

    @classmethod
    async def load(cls, ledger: Ledger, policy: Policy) -> "Mirror":
        view = View(policy, (await ledger.status()).epoch)
        view.follow(await ledger.snapshot())
        mirror = cls(ledger, view)
        await mirror.catch_up((await ledger.status()).position)
        return mirror

    async def advance(self, wait_seconds: float = 0) -> bool:
        """Follow what the journal has, and return whether there was any."""
        entries = await self.ledger.read(self.view.position, wait_seconds)
        for entry in entries:
            if entry.position > self.view.position:
                self.view.follow(entry)
                for listener in self.listeners:
                    listener(entry)
        return bool(entries)

    async def catch_up(self, position: int) -> None:
        while self.view.position < position:
            if not await self.advance() and self.view.position < position:
                await self.ledger.status()  # A lost ledger says so here.
                raise JournalGapError


@dataclass(frozen=True)
class Outcome:
    claim: Claim
    decision: Decision
    accepted: int  # How many of the decision's plans the ledger took.
    commit_seconds: float = 0

    @property
    def conflicted(self) -> bool:
        return self.accepted < len(self.decision.plans)


class Worker:
    def __init__(
        self, name: str, mirror: Mirror, core: Callable[[View, Sequence[str], float], Decision] = decide
    ) -> None:
        self.name, self.mirror, self._core = name, mirror, core
        self._batch = LARGEST_BATCH
        self._collides = False  # It has lost a plan since it was last idle.

    async def step(self, now: float) -> Outcome | None:
        """Decide one shape, if one is ready."""
        ledger, view = self.mirror.ledger, self.mirror.view
        if mix := next_mix(view):
            await ledger.apply(Delivery(updates=(update_for(mix, view.policy, view.vendors),)))
        claim = await ledger.claim(self.name, self._batch, now)
        if claim is None:
            self._collides = False
            return None
        await self.mirror.catch_up(claim.position)
        with view.in_lane(lane_for(view, claim.lane) if self._collides else WHOLE_ROAD):
            decision = self._core(view, claim.keys, now)
            commit = commit_for(view, claim, decision, self.name, now)
        sent = time.perf_counter()
        outcome = Outcome(claim, decision, await ledger.commit(commit), time.perf_counter() - sent)
        self._collides |= outcome.conflicted
        # What follows a conflict in its batch is wasted, so batches shrink while workers collide.
        self._batch = max(1, self._batch // 4) if outcome.conflicted else min(LARGEST_BATCH, self._batch * 2)
        return outcome
