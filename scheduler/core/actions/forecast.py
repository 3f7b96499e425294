"""When a unit that collects room will start, if the pods in its way run until their deadlines."""

import heapq
import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from scheduler.core.actions.backfill import recallable
from scheduler.core.actions.holds import holder_of
from scheduler.core.actions.time_limits import TimeLimits, gone_by, stopped_at
from scheduler.core.actions.unit import Unit
from scheduler.core.constraints.resource_claims import ResourceClaims
from scheduler.core.fit.assignments import CardSearch
from scheduler.core.fit.cards import grants_fit
from scheduler.core.fit.dra.allocator import DeviceSearch
from scheduler.core.fit.dra.usage import are_free
from scheduler.core.fit.filters import fixed_causes, room_causes
from scheduler.core.fit.screen import screen
from scheduler.core.pauses import may_evict
from scheduler.core.placement.attempt import Attempt
from scheduler.core.placement.seats import new_seat
from scheduler.core.plan import Draft, Plan
from scheduler.core.reasons import NO_WAIT, Cause, Wait
from scheduler.core.victims.bounds import Bounds, Counted
from scheduler.core.victims.candidates import LATEST, weight_of
from scheduler.core.victims.index import VictimIndex
from scheduler.core.victims.lacks import lacks_of
from scheduler.core.victims.policy import Eligible, outranks_any
from scheduler.core.view.claim_seats import with_claims
from scheduler.core.view.columns import Ints
from scheduler.core.view.node import NodeState, Plane, Planes
from scheduler.core.view.request import PodRequest
from scheduler.core.view.view import View
from schemas.dra.allocation import ClaimUse
from schemas.errors import InputError
from schemas.pod import Pod
from schemas.seat import Seat, Stage
from schemas.text import write_time

_NEXT = Planes(now=False, next=True)


class _End(NamedTuple):
    at: float
    key: str


class _Opening(NamedTuple):
    """Room for one more member."""

    at: float
    domain: int


class Forecast:
    """Serves one decision in which a unit collects room."""

    def __init__(self, draft: Draft, unit: Unit, old_holds: Mapping[str, Seat], now: float) -> None:
        self._draft, self._view, self._unit, self._now = draft, draft.view, unit, now
        self._lent_until = max((hold.lends_until for hold in old_holds.values()), default=0)
        self._has_deadlines = not self._view.index(TimeLimits).is_empty
        self._free_by: dict[str, float] = {}  # By member.

    def borrowers(self) -> dict[str, Seat]:
        """Return the seats that will be gone when the unit needs their room."""
        view = self._view
        if not view.borrowers:
            return {}
        holder = holder_of(view.pods[self._unit.waiting[0].key])
        own = (view.pods[key] for key, seat in view.borrowers.items() if seat.lender == holder)
        in_time = (
            pod.key
            for pod in own
            if stopped_at(view, pod, self._now) and gone_by(view, pod, pod.started) <= self._lent_until
        )
        keys = {*in_time, *recallable(view, self._unit)}
        return {key: view.seats[key] for key in keys if view.planes_of(key).next}

    def note(self, attempt: Attempt, plan: Plan) -> None:
        """Take in a member's hold, before it is in the draft."""
        hold = plan.seats[attempt.pod.key]
        assert hold
        row = self._view.nodes[hold.node].row
        rules = (rule for rule in attempt.constraints if not isinstance(rule, ResourceClaims))
        is_known = self._has_deadlines and not any(rows[row] for rule in rules for _, rows in rule.blocks())
        self._free_by[attempt.pod.key] = _free_by(self._view, attempt.request, hold) if is_known else math.inf

    def written_into(self, plan: Plan, borrowers: Mapping[str, Seat]) -> Plan:
        """Return the plan with the two times in its holds. Both plans are in the draft."""
        view, holds = self._view, {key: hold for key, hold in plan.seats.items() if hold}
        free_by, lends_until = max(self._free_by[key] for key in holds), 0.0
        if not self._now < free_by < math.inf:
            free_by = 0
        elif view.policy.backfill:
            with self._draft.without() as absence:
                absence.only({*holds, *borrowers})
                lends_until = _earliest_start(view, self._unit, len(holds))
        if free_by:
            nodes = {hold.node for hold in holds.values()}
            staying = (view.pods[key] for key, seat in borrowers.items() if seat.node in nodes)
            ends = [gone_by(view, pod, pod.started) or free_by + pod.grace_seconds for pod in staying]
            free_by = max([free_by, *ends])
        changes = Plan(
            seats={
                key: replace(hold, free_by=free_by, lends_until=lends_until)
                for key, hold in holds.items()
                if (hold.free_by, hold.lends_until) != (free_by, lends_until)
            }
        )
        self._draft.adopt(changes)
        return plan + changes

    def in_words(self, plan: Plan) -> Wait:
        """It is also woken by the start of a pod in its way, from which that pod's deadline counts."""
        if not self._has_deadlines:
            return NO_WAIT
        view, holds = self._view, plan.new_seats()
        tenants = (key for node in {hold.node for hold in holds} for key in view.nodes[node].seats)
        pods = (view.pods[key] for key in tenants if key not in view.holds and key in view.pods)
        starts = Wait(wakes=frozenset(p.key for p in pods if p.active_deadline_seconds and not p.started))
        if not holds[0].free_by:
            return starts
        latest = write_time(math.ceil(holds[0].free_by))
        return Wait.saying(f"By the deadlines of the pods in its way, its latest start is {latest}.").plus(
            starts
        )


def _free_by(view: View, request: PodRequest, hold: Seat) -> float:
    """Return when a hold that is not in the view is free at the latest: 0 if it is, or else infinity."""
    state = view.nodes[hold.node]
    future, ends = state.copy(), []
    for key, seat in state.seats.items():
        if not view.planes_of(key).next:
            future.count(seat, 1, _NEXT)
        pod = view.pods.get(key)
        if pod and seat.stage not in (Stage.HELD, Stage.LINGERING):
            ends.append(_End(gone_by(view, pod, pod.started) or math.inf, key))
    if _is_free(view, future, request, hold):
        return 0
    for end in sorted(ends):
        future.count(state.seats[end.key], -1, _NEXT)
        if _is_free(view, future, request, hold):
            return end.at
    return math.inf


def _is_free(view: View, state: NodeState, request: PodRequest, hold: Seat) -> bool:
    assert state.node
    if any(room_causes(view, state, state.node, request, Plane.NEXT)):
        return False
    has_cards = grants_fit(state, request, Plane.NEXT, hold.grants, hold.amounts)
    return has_cards and are_free(view, state, hold, Plane.NEXT)


def _earliest_start(view: View, unit: Unit, members: int) -> float:
    """Return a time before which no nodes have room for that many members, whether they are held or not.

    It errs early: affinity and quotas are left out, and members of different sizes do not compete.
    """
    counts: Counter[PodRequest] = Counter()
    examples: dict[PodRequest, Pod] = {}
    for pod in (view.pods[member.key] for member in unit.waiting):
        with suppress(InputError):
            request = view.request(pod)
            if request.otherwise:
                return 0
            counts[request] += 1
            examples[request] = pod
    ends, domains, found = sorted(_ends(view)), _required_domains(view, unit), Counter[int]()
    kinds = (_Openings(view, unit, examples[request], count, domains) for request, count in counts.items())
    for at, domain in heapq.merge(*(each.in_order(ends) for each in kinds)):
        found[domain] += 1
        if found[domain] == members:
            return at
    return 0


def _required_domains(view: View, unit: Unit) -> Ints:
    """Number the rows by the domain that the whole unit must share. Without one, all have the same."""
    for group in unit.topology.groups if unit.topology else ():
        if group.is_hard and all(member.key in group.members for member in unit.waiting):
            return group.tree.levels[group.highest].of_row
    return np.zeros(len(view.rows), np.int64)


def _ends(view: View) -> Iterator[_End]:
    """A pod may stop as soon as it is told to, so its grace period is not counted on."""
    for pod in view.index(TimeLimits).pods():
        seat = view.seats.get(pod.key)
        if seat and seat.stage is not Stage.HELD and view.planes_of(pod.key).next:
            start = pod.started or max(pod.created, seat.at)
            yield _End(stopped_at(view, pod, start), pod.key)


class _Openings:
    """Fills copies of the nodes with copies of one pod, as the pods there end."""

    def __init__(self, view: View, unit: Unit, pod: Pod, most: int, domains: Ints) -> None:
        """`most` copies are enough for one domain."""
        self._most, self._domains, self._found = most, domains, Counter[int]()
        self._view, self._pod, self._request = view, pod, view.request(pod)
        self._admitted = fixed_causes(view, self._request).codes == 0
        evicts = may_evict(view) and unit.may_preempt and outranks_any(view, unit.priority)
        self._top_weight = weight_of(unit.priority) - 1 if evicts else None
        self._futures: dict[str, NodeState] = {}
        self._gone: set[str] = set()

    def in_order(self, ends: Collection[_End]) -> Iterator[_Opening]:
        view = self._view
        for row in self._rows_with_room():
            state = view.rows[row]
            assert state
            if self._lacks_copies(state):
                yield from self._fill(self._future(state), 0)
        for at, key in ends:
            state = view.nodes[view.seats[key].node]
            if self._admitted[state.row] and self._lacks_copies(state):
                future = self._future(state)
                self._remove(future, key)
                yield from self._fill(future, at)

    def _rows_with_room(self) -> list[int]:
        view, request = self._view, self._request
        if self._top_weight is None:
            roomy = screen(view, request, Plane.NEXT)
        else:
            lacks = lacks_of(view, request, self._admitted)
            roomy = Bounds(view, *lacks, Counted(Eligible(self._top_weight), LATEST)).possible
        rows: list[int] = np.flatnonzero(roomy).tolist()
        return rows

    def _future(self, state: NodeState) -> NodeState:
        """The pods that the unit may preempt are gone from the start."""
        if state.name not in self._futures:
            future = self._futures[state.name] = state.copy()
            if self._top_weight is not None:
                for candidate in self._view.index(VictimIndex).candidates(state):
                    if candidate.weight <= self._top_weight:
                        self._remove(future, candidate.key)
        return self._futures[state.name]

    def _remove(self, future: NodeState, key: str) -> None:
        if key not in self._gone:
            self._gone.add(key)
            future.count(self._view.seats[key], -1, _NEXT)

    def _fill(self, future: NodeState, at: float) -> Iterator[_Opening]:
        assert future.node
        domain = int(self._domains[future.row])
        while self._lacks_copies(future):
            grants = next(CardSearch(self._request, Plane.NEXT).assignments(future), None)
            if grants is None or any(room_causes(self._view, future, future.node, self._request, Plane.NEXT)):
                return
            seat = self._with_devices(
                future, new_seat(self._pod, Stage.HELD, future.name, grants, self._view.vendors)
            )
            if seat is None:
                return
            future.count(seat, 1, _NEXT)
            self._found[domain] += 1
            yield _Opening(at, domain)

    def _with_devices(self, future: NodeState, seat: Seat) -> Seat | None:
        """A claim that members may share is allocated, but not counted."""
        claims = self._request.claims
        found = DeviceSearch(self._view, claims, Plane.NEXT).on(future) if claims else []
        if isinstance(found, Cause):
            return None
        own = [ClaimUse(claim=c.name, allocation=a) for c, a in zip(claims, found, strict=True) if c.is_own]
        return with_claims(self._view.claims.pools, seat, own, ()) if own else seat

    def _lacks_copies(self, state: NodeState) -> bool:
        return self._found[int(self._domains[state.row])] < self._most
