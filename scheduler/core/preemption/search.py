"""Chooses, among all nodes, the victims that do the least harm, and holds their room."""

from collections.abc import Collection, Hashable, Iterable, Set
from dataclasses import dataclass, replace
from functools import cached_property

import msgspec
import numpy as np

from scheduler.core import counters
from scheduler.core.attempt import Attempt
from scheduler.core.causes import Cause
from scheduler.core.columns import Mask
from scheduler.core.constraints.base import Situation
from scheduler.core.filters import fixed_causes
from scheduler.core.holds import as_hold
from scheduler.core.nodes import NodeState, Plane
from scheduler.core.plan import Draft, Plan
from scheduler.core.preemption.bounds import Bounds, Need, counter_stacks, needs_of
from scheduler.core.preemption.limits import Limits
from scheduler.core.preemption.obstacles import Obstacles
from scheduler.core.preemption.roster import Roster
from scheduler.core.preemption.sets import MOST_TRIALS, Absence, SetSearch, Trials
from scheduler.core.preemption.victims import LATEST, Candidate, Harm, harm_of, weight_of
from scheduler.core.view import View
from schemas.evictions import read_eviction_note
from schemas.pod import Pod
from schemas.seat import Seat, Stage

# Once a set is found, other nodes get this many trials to beat it. Only loose bounds use them up.
_TRIALS_TO_IMPROVE = 2000

_INCURABLE = Cause("node(s) failed in a way that no eviction cures")
_TOO_FULL = Cause("node(s) would be too full even without the pods that may be evicted")
_NO_VICTIMS = Cause("node(s) had no pod that may be evicted")
_GANG_STANDS = "node(s) had pods of a gang that has no lower priority, or is not preemptible"


@dataclass(frozen=True, order=True)
class Choice:
    harm: Harm
    node: str
    victims: frozenset[str]


def outranks_any(view: View, pod: Pod) -> bool:
    return min(view.index(Roster).priorities, default=pod.priority) < pod.priority


def preempt(draft: Draft, situation: Situation, *, standing: str, shape: str) -> Plan | Obstacles:
    """Hold room for a pod that fits nowhere now. The plan is in the draft."""
    view, pod = situation.view, situation.pod
    leaving = view.index(Roster).terminating or view.preemptors
    if not outranks_any(view, pod) and not (leaving and pod.nominated):
        return Obstacles()
    if not view.policy.preemption:
        return Obstacles("it is turned off")
    if not pod.may_preempt:
        return Obstacles("the pod's preemptionPolicy is Never")
    search = Search(draft, situation)
    # Only a lost ledger leaves a nomination without its hold, and the victims there may be half gone.
    nominated = view.nodes.get(pod.nominated)
    nominated = nominated if nominated and nominated.node else None
    seat = search.attempt.seat_on(nominated) if leaving and nominated else None
    if leaving and not isinstance(seat, Seat) and search.may_need_nobody():
        seat = search.attempt.best_seat()
    if isinstance(seat, Seat):
        return search.hold(seat.node, frozenset(), standing, shape)
    begun = nominated and any(each.stage is Stage.TERMINATING for each in nominated.seats.values())
    choice = (begun and search.least_harm([pod.nominated])) or search.least_harm()
    return search.hold(choice.node, choice.victims, standing, shape) if choice else search.obstacles()


def renew(draft: Draft, situation: Situation, hold: Seat) -> Plan | None:
    """Put a lifted hold back if it is still good with its own victims. An empty plan changes nothing."""
    view, key = situation.view, situation.pod.key
    state = view.nodes.get(hold.node)
    present = {victim: view.seats[victim].stage for victim in hold.victims if victim in view.seats}
    running = {victim for victim, stage in present.items() if stage is Stage.BOUND}
    notes = (read_eviction_note(view.pods[victim]) for victim in running)
    if not (state and state.node and view.policy.preemption) or any(n and n.until > hold.at for n in notes):
        return None
    attempt = Attempt(replace(situation, plane=Plane.NEXT))
    with Absence(draft) as absence:
        absence.only(running)
        if not isinstance(seat := attempt.seat_on(state), Seat):
            return None
        plan = attempt.plan(seat)
    # A victim that lingers must count again, for this hold and for all others.
    victims = tuple(victim for victim in hold.victims if present.get(victim) is not Stage.LINGERING)
    if (seat.grants, seat.amounts, victims) == (hold.grants, hold.amounts, hold.victims):
        draft.seat(key, hold)
        return Plan()
    moved = msgspec.structs.replace(
        hold, grants=seat.grants, amounts=seat.amounts, shared=hold.shared | seat.shared, victims=victims
    )
    draft.seat(key, moved)
    return plan + Plan(seats={key: moved})


class Search:
    def __init__(self, draft: Draft, situation: Situation) -> None:
        self._draft, self._view, self._now = draft, situation.view, situation.now
        self._roster, self._trials = self._view.index(Roster), Trials()
        self.attempt = Attempt(replace(situation, plane=Plane.NEXT))
        self.limits = Limits(self._view, self._now, situation.pod.priority)
        lower = (priority for priority in self._roster.priorities if priority < situation.pod.priority)
        self._weights = sorted(map(weight_of, lower))
        self._known_sharers: dict[Hashable, list[Candidate]] = {}
        self._hopeless: dict[int, Cause] = {}
        self._veto: Cause | None = None

    def least_harm(self, nodes: Collection[str] | None = None) -> Choice | None:
        """Search by rising priority: the first that has a set at all has the least harmful one."""
        view, rows, self._hopeless = self._view, self.curable_rows(), {}
        if nodes is not None:
            rows &= np.isin(np.arange(len(rows)), [view.nodes[name].row for name in nodes])
        for weight in self._weights:
            self.limits.top_weight = weight
            if rows.any() and (floor := self._floor()) and (choice := self._best(rows, floor)):
                return choice
        return None

    def within(self, state: NodeState) -> frozenset[str] | None:
        """Return the victims that one node needs, all of them on that node."""
        if isinstance(self.attempt.seat_on(state), Seat):
            return frozenset()
        self.limits.node = state.name
        for weight in self._weights:
            self.limits.top_weight = weight
            found = self._among(state, self.limits.meet(self._roster.candidates(state)), 1)
            if isinstance(found, Choice):
                return found.victims
        return None

    def curable_rows(self) -> Mask:
        """Return the rows on which the pod fails, if at all, only in ways that eviction could cure."""
        return self._needs[1].copy()

    def may_need_nobody(self) -> bool:
        rows = self.curable_rows()
        for need in self._needs[0]:
            rows &= need.is_met()
        return bool(rows.any())

    def hold(self, node: str, victims: Set[str], standing: str, shape: str) -> Plan:
        key = self.attempt.pod.key
        charges, ceilings = self.limits.budgets.booking(victims)
        with Absence(self._draft) as absence:
            absence.only(victims)
            seat = self.attempt.seat_on(self._view.nodes[node])
            assert isinstance(seat, Seat)
            plan = self.attempt.plan(
                msgspec.structs.replace(seat, nominates=True, shared=seat.shared | charges)
            )
        plan = as_hold(plan, key, standing=standing, shape=shape, victims=victims)
        plan += Plan(ceilings=ceilings, guards=self.limits.guards(victims))
        self._draft.adopt(plan)
        return plan

    def obstacles(self) -> Obstacles:
        """Call it after `least_harm` found nothing among all nodes."""
        view, obstacles = self._view, Obstacles()
        if not self._weights:
            return obstacles
        top, pods = self._weights[-1], counter_stacks(view, counters.PODS)
        later = pods.since[(pods.weight <= top) & (pods.since > self._now)]
        for since in (later.min(), later.max()) if len(later) else ():
            obstacles.wake_at(self.limits.alarm_for(int(since)))
        if self._veto:
            obstacles.reason = "evicting every pod that may be evicted would not change that"
            return obstacles
        rows = self.curable_rows()
        obstacles.count(_INCURABLE, sum(s.node is not None for s in view.nodes.values()) - int(rows.sum()))
        for row, cause in self._hopeless.items():
            obstacles.count(cause)
            rows[row] = False
        if len(later):
            for row in np.flatnonzero(Bounds(self._needs[0], rows, top, LATEST).possible).tolist():
                obstacles.count(self._not_yet(self._state(row), top))
                rows[row] = False
        some = rows & (pods.weight <= top).any(axis=(0, 1))
        obstacles.count(_TOO_FULL, int(some.sum()))
        obstacles.count(_NO_VICTIMS, int((rows & ~some).sum()))
        return obstacles

    @cached_property
    def _needs(self) -> tuple[list[Need], Mask]:
        rows: Mask = fixed_causes(self._view, self.attempt.demand)[0] == 0
        if (veto := self.attempt.veto()) and not veto.evictable:
            rows[:] = False
        for rule in self.attempt.constraints:
            for cause, blocked in rule.blocks():
                if not cause.evictable:
                    rows &= ~blocked
        return needs_of(self._view, self.attempt.demand, rows)

    def _floor(self) -> Harm | None:
        """Return a bound for all nodes, or None if a veto stands whoever is evicted."""
        self._veto = self.attempt.veto()
        if self._veto is None:
            return Harm(0, 0, 0, 0)
        sharers = self._sharers(self._veto.wakes) if self._veto.evictable else []
        with Absence(self._draft) as absence:
            absence.only({each.key for each in sharers})
            self._veto = self.attempt.veto()
        return None if self._veto else harm_of(sharers[:1])

    def _best(self, rows: Mask, floor: Harm) -> Choice | None:
        best, last_trial = None, 0
        bounds = Bounds(self._needs[0], rows, self.limits.top_weight, self._now)
        for bound, row in bounds.in_order(self._view, self._weights[0]):
            state = self._state(row)
            if best and (
                (best.harm, best.node) < (bound, state.name)
                or best.harm <= floor
                or self._trials.count > last_trial
            ):
                break
            found = self._on_node(state, bound.victims)
            if isinstance(found, Choice):
                last_trial = last_trial or self._trials.count + _TRIALS_TO_IMPROVE
                best = min(best, found) if best else found
            elif self.limits.top_weight == self._weights[-1]:
                self._hopeless[row] = found
        return best

    def _on_node(self, state: NodeState, at_least: int) -> Choice | Cause:
        self._trials.wakes.clear()
        pool = self.limits.meet(self._roster.candidates(state))
        found = self._among(state, pool, at_least)
        if isinstance(found, Choice):
            return found
        # What spans nodes, as a quota does, is also freed elsewhere. Few such pods are tried before many.
        remote = [each for each in self._sharers(self._trials.wakes) if each.key not in state.seats]
        size = 0
        while isinstance(found, Cause) and size < len(remote) and self._trials.count < MOST_TRIALS:
            size = 2 * size + 1
            found = self._among(state, sorted(pool + remote[:size]), at_least)
        if isinstance(found, Cause) and found.evictable and (topics := self.limits.outranking(state.seats)):
            return Cause(_GANG_STANDS, wakes=(*found.wakes, *topics), alarm=found.alarm)
        return found

    def _among(self, state: NodeState, pool: list[Candidate], at_least: int) -> Choice | Cause:
        limits, choices, found = self.limits, [], None
        for whole in (False, True) if any(limits.is_grouped(each.key) for each in pool) else (False,):
            with Absence(self._draft) as absence:
                found = SetSearch(self.attempt, state, limits, absence, self._trials, whole).among(
                    pool, at_least
                )
            if not isinstance(found, Cause):
                choices.append(Choice(limits.harm(found), state.name, found))
        if choices:
            return min(choices, key=lambda choice: choice.harm)
        assert isinstance(found, Cause)
        return found

    def _sharers(self, topics: Iterable[str]) -> list[Candidate]:
        """A cause that a counter of many nodes could cure has that counter among its topics."""
        names = tuple(sorted(name for name in topics if self._view.shared(name, Plane.NEXT)))
        key = (self.limits.top_weight, names)
        if key not in self._known_sharers:
            self._known_sharers[key] = self.limits.meet(self._roster.sharers(names))
        return self._known_sharers[key]

    def _not_yet(self, state: NodeState, top_weight: int) -> Cause:
        waiting = (
            c for c in self._roster.candidates(state) if c.weight <= top_weight and c.since > self._now
        )
        for pod in (self._view.pods[each.key] for each in waiting):
            if (note := read_eviction_note(pod)) and note.until > self._now:
                return Cause(f"node(s) had a pod whose eviction was refused ({pod.path}: {note.refusal})")
        seconds = self._view.policy.preemption_min_runtime_seconds
        return Cause(
            f"node(s) had pods that have not {f'run for {seconds} s' if seconds else 'been bound'} yet"
        )

    def _state(self, row: int) -> NodeState:
        state = self._view.rows[row]
        assert state
        return state
