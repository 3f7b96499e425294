"""Holds for a unit that is overdue or partly bound.

Each member holds its whole request, even where that is more than is free. Nothing else then fits there, so
all that the tenants give back is kept, down to parts of a card. A hold moves when another place is nearer.
"""

from collections.abc import Callable, Collection, Mapping, Sequence, Set
from contextlib import suppress
from typing import NamedTuple, Self

from scheduler.core.actions.distance import NEVER, Nearest, distance_of
from scheduler.core.actions.forecast import Forecast
from scheduler.core.actions.holds import as_hold, at_least_the_use, next_lingering, try_without
from scheduler.core.actions.topology import is_company
from scheduler.core.actions.trial import Action, Failure, Outcome, added_to_first
from scheduler.core.actions.unit import Unit
from scheduler.core.constraints.domains import mask_of
from scheduler.core.constraints.pods.spread import TopologySpread
from scheduler.core.fit.screen import usable_rows
from scheduler.core.placement.attempt import Attempt
from scheduler.core.placement.room_trial import room_trial
from scheduler.core.plan import Draft, Plan
from scheduler.core.reasons import NO_WAIT, Cause, Wait
from scheduler.core.view import counters, signals
from scheduler.core.view.columns import Mask
from scheduler.core.view.node import NodeState
from scheduler.core.view.request import PodRequest
from scheduler.core.view.view import View
from schemas.errors import InputError
from schemas.pod import Pod
from schemas.seat import Seat, Stage

# Each unit that collects room is decided again whenever any is freed, and may displace all behind it.
MOST_COLLECTORS = 32
# A member is given up after this many nodes that would not take it even when empty.
_MOST_FRUITLESS_NODES = 64
_LASTING = (Stage.HELD, Stage.LINGERING)


_OVER_THE_LIMIT = Wait.saying(
    f"{MOST_COLLECTORS} pods or gangs ahead of it hold room on nodes that it could use, which is the limit."
).plus(Wait(wakes=frozenset({signals.HOLD_ENDED})))


def may_collect(view: View, requests: Collection[PodRequest], standing: str) -> bool:
    """The limit counts only the units on nodes that could take these requests, so each pool has its own."""
    ahead = [hold for hold in view.holds.values() if hold.is_urgent and hold.standing < standing]
    if len(ahead) < MOST_COLLECTORS:
        return True
    rivals: set[str] = set()
    for request in requests:
        usable = usable_rows(view, request)
        rivals.update(hold.standing for hold in ahead if usable[view.nodes[hold.node].row])
    return len(rivals) < MOST_COLLECTORS


class _Tenant(NamedTuple):
    key: str
    seat: Seat


class Collect(Action):
    def __init__(self, draft: Draft, unit: Unit, old_holds: Mapping[str, Seat], now: float) -> None:
        super().__init__(draft, unit, old_holds, now)
        self._kin = {member.key for member in unit.present}
        self._nearest: dict[PodRequest, Nearest] = {}
        self._met: set[Cause] = set()  # The causes that ruled out nodes.
        self._is_refused = False
        self._moves = {key: hold.node for key, hold in self.view.holds.items() if hold.move}
        self._forecast = Forecast(draft, unit, old_holds, now)

    @classmethod
    def of(cls, draft: Draft, unit: Unit, old_holds: Mapping[str, Seat], now: float) -> Self | None:
        return cls(draft, unit, old_holds, now) if unit.collects else None

    def run(self) -> Outcome:
        requests = set()
        for member in self.unit.waiting:
            with suppress(InputError):
                requests.add(self.view.request(self.view.pods[member.key]))
        self._is_refused = not may_collect(self.view, requests, self.unit.standing)
        if self._is_refused:
            return Outcome()
        # The holds stay where they would be if nothing had been lent.
        borrowers = self._forecast.borrowers()
        outcome = try_without(self, borrowers)
        if outcome.plan:
            outcome.plan = self._forecast.written_into(outcome.plan, borrowers)
        return outcome

    def begin_try(self) -> None:
        self._nearest = {}

    def conclude(self, outcome: Outcome, unfit: list[Failure]) -> list[Failure]:
        if self._is_refused:
            return added_to_first(unfit, _OVER_THE_LIMIT)
        # Any room that frees up may be nearer, and a pod that does not end makes its place worse.
        alarm = next_lingering(self.view) if outcome.plan else 0
        any_room = Wait(wakes=frozenset({signals.ANY_ROOM, *self._moves}), alarm=alarm)
        forecast = self._forecast.in_words(outcome.plan) if outcome.plan else NO_WAIT
        return added_to_first(unfit, Wait.for_cures(self._met), any_room, forecast)

    def precedence(self, key: str) -> int:
        """Return how far a member's old hold is from being free."""
        hold = self.old_holds.get(key)
        if hold is None or hold.nominates:
            return NEVER
        try:
            return distance_of(self.view, self.view.request(self.view.pods[key]), hold)
        except InputError:
            return NEVER

    def place(self, pod: Pod, within: Mask | None) -> Plan | Wait:
        try:
            attempt = Attempt(self.situation(pod, within))
        except InputError:
            return NO_WAIT
        if attempt.veto():
            return NO_WAIT
        self._met.update(cause for cause, _ in attempt.blocks())
        distance = self.precedence(pod.key)
        kept = self._kept(attempt) if distance < NEVER else None
        plan = kept if distance == 0 else None
        plan = plan or self._better(attempt, distance if kept else NEVER) or kept
        if plan is None:
            return NO_WAIT
        plan = as_hold(plan, pod.key, self.unit)
        self._forecast.note(attempt, plan)
        self.draft.adopt(plan)
        return Plan(
            seats=plan.seats,
            ceilings=tuple(at_least_the_use(self.view, ceiling) for ceiling in plan.ceilings),
            guards=plan.guards,
        )

    def _kept(self, attempt: Attempt) -> Plan | None:
        """Return the plan for the old hold, unless it would not fit even once the tenants are gone."""
        key, old = attempt.pod.key, self.old_holds[attempt.pod.key]
        state = self.view.nodes[old.node]
        # A gang's holds are put back in another order than they were taken in, which alone can skew them.
        doubted = any(
            rows[state.row] and not (cause.evictable and isinstance(rule, TopologySpread))
            for rule in attempt.constraints
            for cause, rows in rule.blocks()
        )
        if doubted and not self._once_drained(attempt, state):
            return None
        plan = attempt.plan(old) + Plan(seats={key: old})
        lasting = [old, *(seat for k, seat in state.seats.items() if self._lasts(k, seat))]
        prefix = counters.in_ledger(old.node, "")
        fits = all(
            sum(seat.amounts.get(ceiling.counter.removeprefix(prefix), 0) for seat in lasting)
            <= ceiling.limit
            for ceiling in plan.ceilings
        )
        return plan if fits else None

    def _better(self, attempt: Attempt, nearer_than: int) -> Plan | None:
        nearest = self._nearest.get(attempt.request)
        if (nearest is None or nearest.may_have_room()) and (seat := attempt.best_seat()):
            return attempt.plan(seat)
        if nearest is None:
            nearest = self._nearest[attempt.request] = Nearest(self.view, attempt.request)
        barred = [rows for cause, rows in attempt.blocks() if not cause.evictable]
        if self._moves:  # To hold more than is free there would keep the replacement out.
            barred.append(mask_of(self.view, [self.view.nodes[node].row for node in self._moves.values()]))
        for _ in range(_MOST_FRUITLESS_NODES):
            state = nearest.node(nearer_than, barred)
            if state is None:
                break
            plan = self._once_drained(attempt, state)
            if plan is None:
                nearest.rule_out(state)
                continue
            seat = plan.seats[attempt.pod.key]
            assert seat
            return plan if distance_of(self.view, attempt.request, seat) < nearer_than else None
        return None

    def _once_drained(self, attempt: Attempt, state: NodeState) -> Plan | None:
        before = self.draft.checkpoint()
        plan = self._drain(attempt, state)
        self.draft.rollback(before)
        return plan

    def _drain(self, attempt: Attempt, state: NodeState) -> Plan | None:
        """Empty the node, and put back every tenant beside which the pod still fits."""
        leaving = self.view.preemptors
        tenants = [
            _Tenant(key, seat)
            for key, seat in state.seats.items()
            if seat.in_next and key not in leaving and not self._lasts(key, seat)
        ]
        # Those of the fullest cards return first, which leaves the pod the emptiest.
        fullness = _fullness(state)
        tenants.sort(key=lambda tenant: (-_fullest(fullness, tenant.seat), tenant.key))
        if trial := room_trial(attempt, state):
            keys = [key for key, _ in tenants]
            if not trial.fits_without(set(keys)):
                return None
            for key in _in_the_way(keys, trial.fits_without):
                self.draft.seat(key, None)
            seat = attempt.seat_on(state)
            return attempt.plan(seat) if isinstance(seat, Seat) else None
        absence = self.draft.without()
        absence.only({key for key, _ in tenants})
        seat, terms = attempt.seat_on(state), attempt.pod.rules.affinity
        if terms and not isinstance(seat, Seat):
            # The pod may need one of them beside it. The one that takes the least stays.
            pods = self.view.pods
            company = [
                each for each in tenants if each.key in pods and is_company(self.view, terms, pods[each.key])
            ]
            if company:
                tenants.remove(min(company, key=lambda each: (len(each.seat.grants), each.key)))
                absence.only({key for key, _ in tenants})
                seat = attempt.seat_on(state)
        if not isinstance(seat, Seat):
            return None
        seats = [seat]

        def fits_without(keys: Set[str]) -> bool:
            absence.only(keys)
            outcome = attempt.seat_on(state)
            if isinstance(outcome, Seat):
                seats.append(outcome)
            return isinstance(outcome, Seat)

        absence.only(_in_the_way([key for key, _ in tenants], fits_without))
        return attempt.plan(seats[-1])

    def _lasts(self, key: str, seat: Seat) -> bool:
        if seat.stage in _LASTING or key in self._kin:
            return True
        pod = self.view.pods.get(key)
        return pod is not None and pod.belongs_to_node and seat.in_next


def _in_the_way(tenants: Sequence[str], fits_without: Callable[[Set[str]], bool]) -> Set[str]:
    """The pod fits without them all. Put them back in order, and return those that must stay out."""
    absent, batches = frozenset(tenants), [tenants]
    while batches:
        batch = batches.pop()
        if fits_without(absent.difference(batch)):
            absent = absent.difference(batch)
        elif len(batch) > 1:
            batches += (batch[len(batch) // 2 :], batch[: len(batch) // 2])
    return absent


def _fullness(state: NodeState) -> dict[tuple[str, str], int]:
    """Return the percentage that is used of each card, by its vendor and id."""
    used = state.next.get
    return {
        (vendor, card.id): max(
            100 * used(card.counters[0], 0) // (card.memory_mib or 1),
            100 * used(card.counters[1], 0) // (card.cores or 1),
        )
        for vendor, devices in state.devices.items()
        for card in devices.cards
    }


def _fullest(fullness: Mapping[tuple[str, str], int], seat: Seat) -> int:
    fullest = -1
    for grant in seat.grants:
        fullest = max(fullest, fullness.get((grant.vendor, grant.card), -1))
    return NEVER if fullest < 0 else fullest
