"""Holds the room of pods that are to be evicted. Below the unit's minimum, nobody is."""

from collections.abc import Iterator, Mapping, Set
from functools import cached_property
from math import ceil
from typing import Self

from msgspec.structs import replace

from scheduler.core.actions.holds import as_hold, wait_for_room
from scheduler.core.actions.trial import Action, Failure, Outcome, added_to_first, try_unit
from scheduler.core.actions.unit import Unit
from scheduler.core.actions.withdrawn_devices import wait_for_withdrawal
from scheduler.core.constraints.base import Situation
from scheduler.core.constraints.pods.affinity import Affinity
from scheduler.core.constraints.pods.index import selects
from scheduler.core.constraints.pods.spread import TopologySpread
from scheduler.core.fit.room import Room
from scheduler.core.pauses import may_evict
from scheduler.core.placement.attempt import Attempt
from scheduler.core.plan import Draft, Plan
from scheduler.core.reasons import NO_WAIT, Wait
from scheduler.core.victims.candidates import runs_in_pool
from scheduler.core.victims.grounds import quota_grounds
from scheduler.core.victims.node_search import Choice
from scheduler.core.victims.overview import VictimOverview
from scheduler.core.victims.policy import ByPriority, VictimPolicy, outranks_any
from scheduler.core.victims.room import RoomWithout
from scheduler.core.victims.search import VictimSearch, cannot_help
from scheduler.core.view.claim_seats import has_same_devices, without_claims
from scheduler.core.view.columns import Mask
from schemas.errors import InputError
from schemas.evictions import spared_until
from schemas.pod import Pod
from schemas.seat import Seat, Setback, Stage, read_setback
from schemas.text import write_time

_MOST_SPARINGS = 8  # Plans in which a member evicts a pod that another member needs.
_MOST_VICTIMS_IN_ONE_ORDER = 256


class Preempt(Action):
    """To evict on other grounds than priority, subclass it with another `of` and `victim_policy`."""

    def __init__(self, draft: Draft, unit: Unit, old_holds: Mapping[str, Seat], now: float) -> None:
        super().__init__(draft, unit, {key: hold for key, hold in old_holds.items() if hold.nominates}, now)
        self.spared: set[str] = set()  # Pods that the unit's members need beside them.
        self._has_evicted = False

    @classmethod
    def of(cls, draft: Draft, unit: Unit, old_holds: Mapping[str, Seat], now: float) -> Self | None:
        action, pods = cls(draft, unit, old_holds, now), draft.view.pods
        has_begun = action.old_holds or any(pods[member.key].nominated for member in unit.waiting)
        return action if has_begun or outranks_any(draft.view, unit.priority) else None

    def victim_policy(self) -> VictimPolicy:
        return ByPriority(
            self.view, self.view.pods[self.unit.waiting[0].key], self.unit.priority, self.spared
        )

    def rooms(self) -> Iterator[Room]:
        yield Room(self.view, self.plane)
        yield from (RoomWithout(self.view, tier) for tier in self.victim_policy().tiers())

    def precedence(self, key: str) -> int:
        """Old holds come first, and of those the ones whose victims the others count on.

        Last come members that have failed to be bound, so that a spare one stands in.
        """
        if key in self._setbacks:
            return 3
        if key not in self.old_holds:
            return 2
        return 0 if self.old_holds[key].victims else 1

    def run(self) -> Outcome:
        before, total = self.draft.checkpoint(), Outcome()
        for _ in range(_MOST_SPARINGS):
            outcome = try_unit(self)
            total.failures += outcome.failures
            total.effort += outcome.effort
            if outcome.plan is None:
                break
            needed = self._needed_victims(outcome.plan)
            if not needed:
                total.plan = self._pooled(outcome.plan)
                break
            self.spared |= needed
            self.draft.rollback(before)
        return total

    def place(self, pod: Pod, within: Mask | None) -> Plan | Wait:
        try:
            situation = self.situation(pod, within)
        except InputError:
            return NO_WAIT
        attempt = Attempt(situation) if pod.key in self.old_holds else None
        if attempt and (renewed := self._renew(attempt, self.old_holds[pod.key])):
            return renewed
        objection, policy = self._objection(pod), self.victim_policy()
        search = VictimSearch(self.draft, situation, policy)
        attempt = attempt or search.attempt.with_own_steps()
        if not objection and (seat := self._room_without_victims(attempt, search)):
            return self.hold(attempt.plan(replace(seat, nominates=True)), pod)
        if not policy.tiers():
            return NO_WAIT
        if not objection and self.now < self.unit.evicts_from:
            delay = f"its preemption delay lasts until {write_time(self.unit.evicts_from)}"
            return cannot_help(delay, policy.subject).plus(Wait(alarm=self.unit.evicts_from))
        return objection or wait_for_withdrawal(situation) or self.evict(situation, search)

    def conclude(self, outcome: Outcome, unfit: list[Failure]) -> list[Failure]:
        if outcome.plan:
            room = wait_for_room(self.view, outcome.plan.new_seats())
            return [Failure(unfit[0].pod, room.plus(*(each.wait.without_words() for each in unfit)))]
        # Only the first obstacle is told, but what would cure the others wakes too.
        waits = [each.wait for each in outcome.failures]
        told = next((wait for wait in waits if wait.condition.message), NO_WAIT)
        return added_to_first(unfit, told, *(wait.without_words() for wait in waits))

    @cached_property
    def _setbacks(self) -> dict[str, Setback]:
        """Of the members that were given room, and could not be bound."""
        pods = (self.view.pods[member.key] for member in self.unit.waiting)
        setbacks = {pod.key: read_setback(pod.uid, pod.annotations) for pod in pods}
        return {key: setback for key, setback in setbacks.items() if setback and setback.failures}

    @cached_property
    def _backoff(self) -> Wait | None:
        """One member's failure stops the whole unit: the victims of the others would go in vain too."""
        key = max(sorted(self._setbacks), key=lambda key: self._setbacks[key].evicts_from, default=None)
        if key is None or self._setbacks[key].evicts_from <= self.now:
            return None
        setback, who = self._setbacks[key], "it" if self.unit.is_single else self.view.pods[key].name
        end = write_time(ceil(setback.evicts_from))
        message = f"It evicts nobody until {end}, as {who} could not be bound: {setback.failure}."
        return Wait.saying(message).plus(Wait(alarm=setback.evicts_from))

    def _objection(self, pod: Pod) -> Wait | None:
        if not self.view.policy.preemption:
            return cannot_help("it is turned off")
        if not may_evict(self.view):
            return NO_WAIT  # The pipeline tells of the pause.
        if not (pod.may_preempt and self.unit.may_preempt):
            return cannot_help("the pod's preemptionPolicy is Never")
        return self._backoff

    def _room_without_victims(self, attempt: Attempt, search: VictimSearch) -> Seat | None:
        """Return a seat that is free, or will be once the pods that are leaving anyway have left."""
        view = self.view
        is_anyone_leaving = view.index(VictimOverview).terminating or view.preemptors or view.claims.leaving
        if self.unit.is_single and not is_anyone_leaving:
            return None  # The room is the same in which it has just failed to be placed.
        if seat := attempt.seat_on_node(attempt.pod.nominated):
            return seat
        # The search needs its arrays anyway, once one member has found no room.
        is_worth_ranking = (not self.unit.is_single and not self._has_evicted) or search.may_need_nobody()
        return attempt.best_seat() if is_worth_ranking else None

    def evict(self, situation: Situation, search: VictimSearch) -> Plan | Wait:
        nominated = self.view.nodes.get(situation.pod.nominated)
        choice: Choice | None = None
        # After a loss of the ledger, the victims on the nominated node may be half gone.
        if nominated and any(seat.stage is Stage.TERMINATING for seat in nominated.seats.values()):
            choice = search.least_harm([nominated.name])
        choice = choice or search.least_harm()
        if choice is None:
            return search.obstacles().plus(search.unnamed_lack_of_room())
        return self.hold_after(situation, search, choice)

    def hold_after(self, situation: Situation, search: VictimSearch, choice: Choice) -> Plan:
        """Hold the room that these victims leave. The plan is in the draft."""
        self._has_evicted = True
        charges, preconditions = search.allowed.preconditions(choice.victims)
        with self.draft.without() as absence:
            absence.only(choice.victims)
            seat = search.attempt.seat_on_node(choice.node)
            assert seat
            plan = search.attempt.plan(replace(seat, nominates=True, shared=seat.shared | charges))
        (held,) = plan.new_seats()
        if quotas := quota_grounds(self.draft, search.attempt, held, choice.victims):
            plan += Plan(seats={situation.pod.key: replace(held, quotas=quotas)})
        return self.hold(plan + preconditions, situation.pod, choice.victims)

    def hold(self, plan: Plan, pod: Pod, victims: Set[str] = frozenset()) -> Plan:
        plan = as_hold(plan, pod.key, self.unit, victims)
        self.draft.adopt(plan)
        return plan

    def _renew(self, attempt: Attempt, hold: Seat) -> Plan | None:
        """Put a lifted hold back, if it is still good with its own victims."""
        view, key = self.view, attempt.pod.key
        stages = {victim: view.seats[victim].stage for victim in hold.victims if victim in view.seats}
        running = {victim for victim, stage in stages.items() if stage is Stage.BOUND}
        if not view.policy.preemption or (running and self._backoff):
            return None
        if any(spared_until(view.pods[each]) > hold.at or not runs_in_pool(view, each) for each in running):
            return None
        with self.draft.without() as absence:
            absence.only(running)
            seat = attempt.seat_on_node(hold.node)
            if seat is None:
                return None
            # Two holds that each moved to the card that looks best beside the other would never come to rest.
            seat = attempt.seat_on_cards(view.nodes[hold.node], hold) or seat
            plan = attempt.plan(seat)
        # A victim that lingers must count again, for this hold and for all others.
        victims = tuple(victim for victim in hold.victims if stages.get(victim) is not Stage.LINGERING)
        renewed = hold if hold.move else replace(hold, standing=self.unit.standing)
        if (seat.grants, seat.amounts, victims) == (
            hold.grants,
            hold.amounts,
            hold.victims,
        ) and has_same_devices(seat, hold):
            plan = Plan()  # It takes nothing more, so there is nothing to check at the commit.
        else:
            shared = without_claims(hold).shared | seat.shared
            renewed = replace(
                renewed,
                grants=seat.grants,
                amounts=seat.amounts,
                claims=seat.claims,
                shared=shared,
                victims=victims,
            )
        self.draft.seat(key, renewed)
        return plan + Plan(seats={key: renewed})

    def _needed_victims(self, plan: Plan) -> set[str]:
        """Return the victims without which a member's affinity or spread fails.

        Each member was judged before those after it chose their victims.
        """
        view, needed = self.view, set[str]()
        holds = [(view.pods[key], hold) for key, hold in plan.seats.items() if hold and not hold.expires]
        if len(holds) < 2 or not any(pod.rules.affinity or pod.rules.spread for pod, _ in holds):
            return needed
        victims = {victim for _, hold in holds for victim in hold.victims if victim in view.seats}
        with Draft(view) as draft:
            for key in (*plan.seats, *victims):
                draft.seat(key, None)
            for pod, hold in holds:
                situation = self.situation(pod)
                rules = filter(None, (Affinity.of(situation), TopologySpread.of(situation)))
                if any(rule.refuses(view.nodes[hold.node], hold) for rule in rules):
                    sets = [each.pods for each in pod.rules.affinity + pod.rules.spread]
                    needed |= {
                        key for key in victims if any(selects(view, pods, view.pods[key]) for pods in sets)
                    }
                draft.seat(pod.key, replace(hold, victims=()))
                victims.difference_update(hold.victims)
        return needed

    def _pooled(self, plan: Plan) -> Plan:
        """Give all victims to one hold. They are then one order, which evicts none if one is refused."""
        holds = {key: seat for key, seat in plan.seats.items() if seat and seat.victims}
        victims = tuple(sorted({victim for hold in holds.values() for victim in hold.victims}))
        if len(holds) < 2 or len(victims) > _MOST_VICTIMS_IN_ONE_ORDER:
            return plan
        first = next(iter(holds))
        quotas = {victim: quota for hold in holds.values() for victim, quota in hold.quotas.items()}
        change = Plan(seats={key: replace(hold, victims=(), quotas={}) for key, hold in holds.items()})
        change += Plan(seats={first: replace(holds[first], victims=victims, quotas=quotas)})
        self.draft.adopt(change)
        return plan + change
