"""Lends the room that an overdue or partly bound unit holds, and takes it back."""

import math
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Self

from msgspec.structs import replace

from scheduler.core.actions.allocate import reserve
from scheduler.core.actions.holds import holder_of, try_without
from scheduler.core.actions.preempt import Preempt
from scheduler.core.actions.time_limits import gone_by, job_uid
from scheduler.core.actions.trial import Action, Failure, Outcome, added_to_first
from scheduler.core.actions.unit import Unit
from scheduler.core.gangs.precedence import precedence_of
from scheduler.core.pauses import may_evict
from scheduler.core.placement.attempt import Attempt
from scheduler.core.plan import Draft, Plan
from scheduler.core.reasons import NO_WAIT, Wait
from scheduler.core.victims.borrowers import (
    Borrowers,
    agrees_to_eviction,
    evictable_borrowers,
    eviction_obstacle,
)
from scheduler.core.victims.policy import VictimPolicy
from scheduler.core.view import signals
from scheduler.core.view.columns import Mask
from scheduler.core.view.node import Plane
from scheduler.core.view.view import View
from schemas import keys
from schemas.decisions import Borrowing
from schemas.errors import InputError
from schemas.gangs.controllers import Job
from schemas.gangs.group import group_signal
from schemas.pod import Pod
from schemas.seat import Seat
from schemas.text import write_time

# A pod's own deadline counts from its start, so it must still end in time if its Binding takes this long.
BIND_SECONDS = 5


def borrowing_of(pod: Pod) -> Borrowing | None:
    """Say, from the pod alone, on which terms it might borrow held room."""
    if agrees_to_eviction(pod):
        return Borrowing.UNTIL_EVICTED
    return Borrowing.UNTIL_DEADLINE if pod.active_deadline_seconds or job_uid(pod) else None


def end_if_bound(view: View, pod: Pod, now: float) -> float:
    """Return when a waiting pod that is given room now would be gone, or infinity."""
    return gone_by(view, pod, now + BIND_SECONDS) or math.inf


def job_signals(pods: Iterable[Pod]) -> frozenset[str]:
    """A Job gets its start, and with it a deadline, a moment after its first pods."""
    return frozenset(
        group_signal(Job.family, pod.namespace, pod.owner.name) for pod in pods if pod.owner and job_uid(pod)
    )


class Backfill(Action):
    """Reserves held room for a unit that ends before the holder could start, or may be evicted then."""

    plane = Plane.BOTH

    def __init__(self, draft: Draft, unit: Unit, old_holds: Mapping[str, Seat], now: float) -> None:
        super().__init__(draft, unit, old_holds, now)
        self._pods = [self.view.pods[member.key] for member in unit.waiting]
        self._end = max(end_if_bound(self.view, pod, now) for pod in self._pods)
        self._holds = {
            key: hold for key, hold in self.view.holds.items() if hold.collects and key in self.view.pods
        }
        self._agrees = all(map(agrees_to_eviction, self._pods))
        obstacles = (eviction_obstacle(self.view, pod) for pod in self._pods if self._agrees)
        self._obstacle = next(filter(None, obstacles), "")

    @classmethod
    def of(cls, draft: Draft, unit: Unit, old_holds: Mapping[str, Seat], now: float) -> Self | None:
        view = draft.view
        if not (view.holds and view.policy.backfill):
            return None
        if not all(borrowing_of(view.pods[member.key]) for member in unit.waiting):
            return None
        return cls(draft, unit, old_holds, now)

    def run(self) -> Outcome:
        """A loan that ends by itself goes before one that ends in an eviction."""
        in_time = {key: hold for key, hold in self._holds.items() if self._end <= hold.lends_until}
        outcome = self._borrow(in_time)
        if outcome.plan is None and self._agrees and not self._obstacle:
            outcome = self._borrow(in_time | self._with_right_to_evict())
        return outcome

    def place(self, pod: Pod, within: Mask | None) -> Plan | Wait:
        try:
            attempt = Attempt(self.situation(pod, within))
        except InputError:
            return NO_WAIT
        seat = attempt.best_seat()
        return reserve(self.draft, attempt, seat) if seat else NO_WAIT

    def conclude(self, outcome: Outcome, unfit: list[Failure]) -> list[Failure]:
        waits = [Wait(wakes=job_signals(self._pods))] if self._holds else []
        if self._holds and self._obstacle:
            waits.append(Wait.saying(f"It cannot borrow held room by {keys.BACKFILL}, as {self._obstacle}."))
        return added_to_first(unfit, *waits)

    def _with_right_to_evict(self) -> dict[str, Seat]:
        """Return the holds of the units that could have these pods evicted at once."""
        view = self.view
        priority = max(precedence_of(view, pod).priority for pod in self._pods)
        unable = {hold.shape for key, hold in self._holds.items() if not _may_recall(view, view.pods[key])}
        return {
            key: hold
            for key, hold in self._holds.items()
            if hold.shape not in unable and not hold.yields_to(priority)
        }

    def _borrow(self, lent: Mapping[str, Seat]) -> Outcome:
        outcome = try_without(self, lent) if lent else Outcome()
        if outcome.plan is None:
            return outcome
        nodes = sorted({seat.node for seat in outcome.plan.new_seats()})
        lenders = sorted(
            (key for key in lent if lent[key].node in nodes), key=lambda k: (lent[k].standing, k)
        )
        # All members are borrowers, also those in room that is not held: they can only be evicted together.
        loans = Plan(
            seats={key: self._loan(seat, lenders) for key, seat in outcome.plan.seats.items() if seat},
            # A ceiling cannot bound *now* alone, so nothing on these nodes may have changed.
            guards=(*lenders, *map(signals.seats_signal, nodes)),
        )
        self.draft.adopt(loans)
        outcome.plan += loans
        return outcome

    def _loan(self, seat: Seat, lenders: list[str]) -> Seat:
        if not lenders:
            return seat
        beside = (key for key in lenders if self._holds[key].node == seat.node)
        lender = holder_of(self.view.pods[next(beside, lenders[0])])
        spare_seconds = min(self._holds[key].lends_until for key in lenders) - self._end
        if spare_seconds < 0:
            terms, bind_by = "and is evicted when that can start", 0.0
        else:
            terms = f"as it ends by {write_time(math.ceil(self._end))}"
            bind_by = self.now + BIND_SECONDS + spare_seconds
        why = f"{seat.why} It borrows room that is held for {lender}, {terms}."
        return replace(seat, lender=lender, bind_by=bind_by, why=why)


def _may_recall(view: View, pod: Pod) -> bool:
    """Borrowers do not evict each other: their replacements would do the same in turn."""
    precedence = precedence_of(view, pod)
    evicts_at_once = pod.may_preempt and precedence.may_preempt and not precedence.preemption_delay
    return evicts_at_once and not agrees_to_eviction(pod)


def recallable(view: View, unit: Unit) -> list[str]:
    """Return the keys of the borrowers that the unit may have evicted."""
    if not (view.borrowers and unit.collects and may_evict(view)):
        return []
    may_recall = all(_may_recall(view, view.pods[member.key]) for member in unit.waiting)
    return evictable_borrowers(view, unit.priority) if may_recall else []


class Recall(Preempt):
    """Evicts borrowers for a unit that collects room, once nothing else is in its way."""

    @classmethod
    def of(cls, draft: Draft, unit: Unit, old_holds: Mapping[str, Seat], now: float) -> Self | None:
        return cls(draft, unit, old_holds, now) if recallable(draft.view, unit) else None

    @cached_property
    def _borrowers(self) -> set[str]:
        return set(recallable(self.view, self.unit))

    def victim_policy(self) -> VictimPolicy:
        return Borrowers(self.view, self.unit.priority, self._borrowers - self.spared)

    def conclude(self, outcome: Outcome, unfit: list[Failure]) -> list[Failure]:
        if outcome.plan:
            return super().conclude(outcome, unfit)
        return added_to_first(unfit, *(each.wait.without_words() for each in outcome.failures))
