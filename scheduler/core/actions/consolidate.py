"""Makes room by moving pods: each is evicted only together with a hold for its replacement."""

from collections.abc import Mapping
from itertools import islice
from typing import Self

from scheduler.core.actions.holds import holder_of
from scheduler.core.actions.moves import as_one, count_moves, hold_places, moves_left
from scheduler.core.actions.preempt import Preempt
from scheduler.core.actions.trial import Failure, Outcome, added_to_first
from scheduler.core.actions.unit import Unit
from scheduler.core.constraints.base import Situation
from scheduler.core.constraints.pods.index import selects
from scheduler.core.pauses import may_evict
from scheduler.core.plan import Draft, Plan
from scheduler.core.reasons import NO_WAIT, Wait
from scheduler.core.victims.movable import Movable, MovableIndex, Staying
from scheduler.core.victims.node_search import Choice
from scheduler.core.victims.policy import VictimPolicy
from scheduler.core.victims.search import MOST_NODES, VictimSearch
from scheduler.core.view.node import NodeState
from schemas.pod import Pod
from schemas.seat import Seat

# Room that frees up anywhere may take a pod that is in the way. Waking for all of it would cost too much.
_RETRY_SECONDS, _RETRIES_A_SECOND = 15, 10
_MOST_SETS = 8  # Of one node: each has a pod that found no place.
_MOST_RIVALS = 8  # Nodes that have a set, of which the smallest is taken.


class Consolidate(Preempt):
    """Its holds are a preemptor's, and `Preempt` renews them."""

    def __init__(self, draft: Draft, unit: Unit, old_holds: Mapping[str, Seat], now: float) -> None:
        super().__init__(draft, unit, old_holds, now)
        self._staying = Staying(self.view)
        self._is_over_the_rate = False
        # A placeholder has no labels, so the members that come after it could not keep away from it.
        shunned = {
            term.pods for each in unit.waiting for term in self.view.pods[each.key].rules.anti_affinity
        }
        movable = (self.view.pods[key] for key in self.view.index(MovableIndex).request_of if shunned)
        self._shunned = {pod.key for pod in movable if any(selects(self.view, pods, pod) for pods in shunned)}

    @classmethod
    def of(cls, draft: Draft, unit: Unit, old_holds: Mapping[str, Seat], now: float) -> Self | None:
        view = draft.view
        if not (view.policy.consolidation and may_evict(view) and unit.may_preempt):
            return None
        if any(hold.nominates for hold in old_holds.values()) or not view.index(MovableIndex).concerned:
            return None
        return cls(draft, unit, old_holds, now)

    def victim_policy(self) -> VictimPolicy:
        return Movable(self.view, self.unit.priority, self._staying)

    def run(self) -> Outcome:
        return super().run() if self._staying.rows_with_others.any() else Outcome()

    def conclude(self, outcome: Outcome, unfit: list[Failure]) -> list[Failure]:
        if outcome.plan is None:
            limit = self.view.policy.moves_per_minute
            told = f"Moving pods may help, but takes more than is left of moves_per_minute ({limit})."
            retry = Wait(alarm=self.now + max(_RETRY_SECONDS, len(self.view.verdicts) / _RETRIES_A_SECOND))
            return added_to_first(unfit, Wait.saying(told if self._is_over_the_rate else ""), retry)
        holds = {key: seat for key, seat in outcome.plan.seats.items() if key in self.view.pods}
        return super().conclude(Outcome(Plan(seats=holds)), unfit)

    def evict(self, situation: Situation, search: VictimSearch) -> Plan | Wait:
        """Find the node on which the fewest moves make room."""
        before, found = self.draft.checkpoint(), list[Plan]()
        for fewest, state in islice(search.by_fewest_victims(self._staying.rows_with_others), MOST_NODES):
            if found and (_moves_in(found[0]) <= fewest or len(found) == _MOST_RIVALS):
                break
            if plan := self._moves_on(state, situation, search):
                if _moves_in(plan) <= fewest:
                    return plan
                self.draft.rollback(before)
                found = sorted([*found, plan], key=_moves_in)
        if not found:
            return NO_WAIT
        self.draft.adopt(found[0])
        return found[0]

    def _moves_on(self, state: NodeState, situation: Situation, search: VictimSearch) -> Plan | None:
        self._staying.also = self.spared | self._shunned
        before = self.draft.checkpoint()
        for _ in range(_MOST_SETS):
            victims = search.within(state)
            if not victims:
                break
            choice = Choice(search.allowed.harm(victims), state.name, victims)
            hold = self.hold_after(situation, search, choice)
            purpose = f"to make room for {holder_of(situation.pod)} on node {state.name}"
            places = hold_places(self.draft, victims, purpose, self.now)
            if isinstance(places, Plan) and len(victims) <= moves_left(self.view):
                return as_one(self.view, hold + places + count_moves(self.draft, victims, self.now))
            self.draft.rollback(before)
            if not isinstance(places, Pod):
                self._is_over_the_rate = True
                break
            self._staying.also.add(places.key)
        return None


def _moves_in(plan: Plan) -> int:
    return len([seat for seat in plan.new_seats() if seat.move])
