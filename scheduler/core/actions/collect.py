"""Holds for a unit that is overdue or partly bound.

Each member holds its whole request, even where that is more than is free. Nothing else then fits there, so
all that the tenants give back is kept, down to parts of a card. A hold moves when another place is nearer.
"""

from collections.abc import Mapping

import msgspec

from scheduler.core.actions.distance import NEVER, Nearest, distance_of
from scheduler.core.actions.holds import as_hold
from scheduler.core.actions.topology import is_company
from scheduler.core.actions.unit import Unit
from scheduler.core.constraints.base import Situation
from scheduler.core.constraints.pods.spread import TopologySpread
from scheduler.core.placement.attempt import Attempt
from scheduler.core.plan import Draft, Plan
from scheduler.core.reasons import Cause
from scheduler.core.view import counters
from scheduler.core.view.node import NodeState, Plane
from scheduler.core.view.request import PodRequest
from schemas.errors import InputError
from schemas.ledger import Ceiling
from schemas.pod import Pod
from schemas.seat import Seat, Stage

# A member is given up after this many nodes that would not take it even when empty.
_MOST_FRUITLESS_NODES = 64


class Collect:
    def __init__(
        self, draft: Draft, unit: Unit, old: Mapping[str, Seat], now: float, met: set[Cause]
    ) -> None:
        """`old` are the unit's holds, which are lifted. `met` receives the causes that rule out nodes."""
        self._draft, self._view, self._unit, self._old, self._now = draft, draft.view, unit, old, now
        self._kin = {member.key for member in unit.present}
        self._nearest: dict[PodRequest, Nearest] = {}
        self._met = met

    def distance(self, key: str) -> int:
        """Return how far a member's old hold is from being free."""
        hold = self._old.get(key)
        if hold is None or hold.nominates:
            return NEVER
        try:
            return distance_of(self._view, self._view.request(self._view.pods[key]), hold)
        except InputError:
            return NEVER

    def hold(self, pod: Pod) -> Plan | None:
        try:
            attempt = Attempt(Situation(self._view, pod, self._view.request(pod), self._now, Plane.NEXT))
        except InputError:
            return None
        if attempt.veto():
            return None
        self._met.update(cause for cause, _ in attempt.blocks())
        distance = self.distance(pod.key)
        kept = self._kept(attempt) if distance < NEVER else None
        plan = kept if distance == 0 else None
        plan = plan or self._better(attempt, distance if kept else NEVER) or kept
        if plan is None:
            return None
        plan = as_hold(plan, pod.key, standing=self._unit.standing, shape=self._unit.shape)
        self._draft.adopt(plan)
        node = self._view.holds[pod.key].node
        return Plan(
            seats=plan.seats,
            ceilings=tuple(self._raised(ceiling, node) for ceiling in plan.ceilings),
            guards=plan.guards,
        )

    def _kept(self, attempt: Attempt) -> Plan | None:
        """Return the plan for the old hold, unless it would not fit even once the tenants are gone."""
        key, old = attempt.pod.key, self._old[attempt.pod.key]
        state = self._view.nodes[old.node]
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
        if seat := attempt.best_seat():
            return attempt.plan(seat)
        if attempt.request not in self._nearest:
            self._nearest[attempt.request] = Nearest(self._view, attempt.request)
        nearest = self._nearest[attempt.request]
        barred = [rows for cause, rows in attempt.blocks() if not cause.evictable]
        for _ in range(_MOST_FRUITLESS_NODES):
            if (state := nearest.node(nearer_than, barred)) is None:
                break
            if (plan := self._once_drained(attempt, state)) is None:
                nearest.rule_out(state)
                continue
            seat = plan.seats[attempt.pod.key]
            assert seat
            return plan if distance_of(self._view, attempt.request, seat) < nearer_than else None
        return None

    def _once_drained(self, attempt: Attempt, state: NodeState) -> Plan | None:
        before = self._draft.checkpoint()
        plan = self._drain(attempt, state)
        self._draft.rollback(before)
        return plan

    def _drain(self, attempt: Attempt, state: NodeState) -> Plan | None:
        """Empty the node, and put back every tenant beside which the pod still fits."""
        tenants = [
            (key, seat)
            for key, seat in state.seats.items()
            if seat.in_next and key not in self._view.preemptors and not self._lasts(key, seat)
        ]
        # Those of the fullest cards return first, which leaves the pod the emptiest.
        tenants.sort(key=lambda tenant: (-_fullness(state, tenant[1]), tenant[0]))
        for key, _ in tenants:
            self._draft.seat(key, None)
        seat, terms = attempt.seat_on(state), attempt.pod.rules.affinity
        if terms and not isinstance(seat, Seat):
            # The pod may need one of them beside it. The one that takes the least stays.
            company = [
                each
                for each in tenants
                if (pod := self._view.pods.get(each[0])) and is_company(self._view, terms, pod)
            ]
            if company:
                anchor = min(company, key=lambda each: (len(each[1].grants), each[0]))
                tenants.remove(anchor)
                self._draft.seat(*anchor)
                seat = attempt.seat_on(state)
        if not isinstance(seat, Seat):
            return None
        return attempt.plan(self._put_back(attempt, state, tenants) or seat)

    def _put_back(self, attempt: Attempt, state: NodeState, tenants: list[tuple[str, Seat]]) -> Seat | None:
        """Return the pod's seat after the last tenant that could return, if any could."""
        before = self._draft.checkpoint()
        self._draft.adopt(Plan(seats=dict(tenants)))
        if isinstance(seat := attempt.seat_on(state), Seat):
            return seat
        self._draft.rollback(before)
        if len(tenants) < 2:
            return None
        earlier = self._put_back(attempt, state, tenants[: len(tenants) // 2])
        return self._put_back(attempt, state, tenants[len(tenants) // 2 :]) or earlier

    def _lasts(self, key: str, seat: Seat) -> bool:
        if seat.stage in (Stage.HELD, Stage.LINGERING) or key in self._kin:
            return True
        pod = self._view.pods.get(key)
        belongs_to_node = pod and (pod.mirror or (pod.owner and pod.owner.kind == "DaemonSet"))
        return bool(belongs_to_node) and seat.in_next

    def _raised(self, ceiling: Ceiling, node: str) -> Ceiling:
        """Where the hold exceeds what there is, demand only that nobody else adds to it."""
        name = ceiling.counter.removeprefix(counters.in_ledger(node, ""))
        view = self._view
        used = (
            view.shared(name, Plane.NEXT)
            if name == ceiling.counter
            else view.nodes[node].used(name, Plane.NEXT)
        )
        return msgspec.structs.replace(ceiling, limit=max(ceiling.limit, used))


def _fullness(state: NodeState, seat: Seat) -> int:
    used = {(grant.vendor, grant.card) for grant in seat.grants}
    loads = (
        state.load(card, Plane.NEXT)
        for vendor in state.devices
        for card in state.cards(vendor)
        if (vendor, card.id) in used
    )
    shares = (
        max(100 * load.used_memory_mib // (load.memory_mib or 1), 100 * load.used_cores // (load.cores or 1))
        for load in loads
    )
    return max(shares, default=NEVER)
