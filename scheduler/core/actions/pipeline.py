"""The one way in which every unit is decided: each action is tried in turn, until one finds room."""

from dataclasses import dataclass

from scheduler.core.actions.allocate import Allocate, kind_of_request
from scheduler.core.actions.backfill import Backfill, Recall, borrowing_of
from scheduler.core.actions.collect import Collect
from scheduler.core.actions.consolidate import Consolidate
from scheduler.core.actions.holds import LiftedHolds, mark_lingering
from scheduler.core.actions.preempt import Preempt
from scheduler.core.actions.queued import Queued
from scheduler.core.actions.reclaim import Reclaim
from scheduler.core.actions.stand_aside import StandAside, StayAside
from scheduler.core.actions.trial import Action, Failure, added_to_first, has_two_ways
from scheduler.core.actions.unit import Unit
from scheduler.core.gangs.named_queue import queue_signals
from scheduler.core.pauses import binds_pause, may_evict, pauses_in
from scheduler.core.plan import Draft, Plan
from scheduler.core.queues.accounts import queue_of
from scheduler.core.reasons import NO_WAIT, Wait
from scheduler.core.victims.policy import outranks_any
from scheduler.core.view.claims import claim_paths
from scheduler.core.view.view import View
from schemas.decisions import Probe
from schemas.dra.allocation import claim_signal
from schemas.dra.devices import DeviceClass
from schemas.pause import PAUSE_SIGNAL
from schemas.seat import Seat

# For a unit that neither `Allocate` nor `Backfill` can place. Each holds room that is not free yet.
ACTIONS: tuple[type[Action], ...] = (StandAside, Recall, Consolidate, Reclaim, Preempt, Collect, StayAside)


@dataclass(slots=True)
class Result:
    plans: tuple[Plan, ...]  # They are in the draft.
    reserved: bool = False  # If so, there is one plan.
    holds: tuple[Seat, ...] = ()  # All that the unit has now.
    failures: tuple[Failure, ...] = ()  # One for each kind of request.
    shortfall: str = ""  # How far the free room goes, if not far enough.
    nearness: str = ""  # The same, of the best domain.
    effort: int = 0  # Members tried.


def schedule(draft: Draft, unit: Unit, now: float) -> Result:
    own = [member.key for member in unit.waiting]
    queued = Queued.of(draft.view, unit) if draft.view.holds else None
    lifted = LiftedHolds(draft, own, unit.standing, queued.displaces if queued else None)
    allocate = Allocate(draft, unit, lifted.own, now)
    free = allocate.run()
    if free.plan:
        return Result((lifted.settle(free.plan),), reserved=True)

    failures, effort, plan = allocate.conclude(free, []), free.effort, None
    if failures and (backfill := Backfill.of(draft, unit, lifted.own, now)):
        lent = backfill.run()
        if lent.plan:
            return Result((lifted.settle(lent.plan),), reserved=True)
        failures, effort = backfill.conclude(lent, failures), effort + lent.effort
    lingering = mark_lingering(draft, now) if failures else Plan()
    for kind in ACTIONS if failures else ():
        if action := kind.of(draft, unit, lifted.own, now):
            outcome = action.run()
            failures, effort, plan = action.conclude(outcome, failures), effort + outcome.effort, outcome.plan
            if plan:
                break
    if plan is None and unit.moves_when_held:
        failures = [Failure(pod, allocate.why(pod).plus(wait)) for pod, wait in failures]

    holds = tuple(plan.new_seats()) if plan else ()
    holds_room = any(hold.node for hold in holds)  # A pod that is only set aside still looks for some.
    if failures:
        probes = _probes(draft.view, unit, holds_room=holds_room)
        wakes = frozenset({*queue_signals(failures[0].pod), PAUSE_SIGNAL, DeviceClass.kind()})
        wakes |= {claim_signal(path) for each in failures for path in claim_paths(each.pod)}
        failures = added_to_first(failures, Wait(probes=probes, wakes=wakes), _paused(draft.view))
    if failures and (queued := queued or Queued.of(draft.view, unit)):
        failures = queued.told(failures, holds_room=holds_room)
    plans = tuple(each for each in (lingering, lifted.settle(plan or Plan())) if each.seats)
    return Result(
        plans,
        holds=holds,
        failures=tuple(failures),
        shortfall=free.shortfall,
        nearness=free.nearness,
        effort=effort,
    )


def _probes(view: View, unit: Unit, *, holds_room: bool) -> frozenset[Probe]:
    """Name one member for each kind of request. Room that none of them could use is no help to the unit."""
    pods = [view.pods[member.key] for member in unit.waiting]
    if view.claims.classes and any(has_two_ways(view, pod) for pod in pods):
        return frozenset()  # A probe has one request. Without any, the unit is woken by all room.
    may_preempt = unit.may_preempt and may_evict(view) and not holds_room
    kinds = {(kind_of_request(view, pod), may_preempt and pod.may_preempt): pod for pod in pods}
    queue = queue_of(view, view.pods[unit.waiting[0].key])
    preempts_in = queue if queue and may_preempt and outranks_any(view, unit.priority) else ""
    return frozenset(
        Probe(
            pod=pod.key,
            priority=unit.priority,
            may_preempt=evicts,
            preempts_in=preempts_in,
            borrows=borrowing_of(pod),
        )
        for (_, evicts), pod in kinds.items()
    )


def _paused(view: View) -> Wait:
    """A pause of binds is the pod's whole reason already."""
    pauses = pauses_in(view) if view.pauses and not binds_pause(view) else []
    return Wait.saying(pauses[0].sentence) if pauses else NO_WAIT
