"""The search for a minimal set of victims for one node, judged exactly."""

from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass, field
from itertools import accumulate, combinations, islice

from scheduler.core.constraints.base import Situation
from scheduler.core.fit.arithmetic import deficits_of_card
from scheduler.core.fit.cards import card_misfit
from scheduler.core.placement.attempt import Attempt
from scheduler.core.placement.room_trial import RoomTrial
from scheduler.core.plan import Absence
from scheduler.core.reasons import Cause
from scheduler.core.victims.allowed import AllowedVictims
from scheduler.core.victims.candidates import NO_HARM, Candidate, harm_of
from scheduler.core.view.columns import allocatable
from scheduler.core.view.node import NodeState, Plane
from schemas.seat import Seat

# Choosing under budgets is a knapsack problem. Past this many trials, a decision tries only guesses for it.
MOST_TRIALS = 2000

_UNFINISHED = Cause("node(s) had no set of pods that may be evicted together", evictable=True)

_MOST_SETS = 256  # Tried of each size.

Deficits = dict[str, int]
Permits = Callable[[Set[str]], bool]


@dataclass
class SearchBudget:
    """The exact judgements of one decision."""

    count: int = 0
    wakes: set[str] = field(default_factory=set)  # Of the refusals that an eviction could cure.

    @property
    def spent(self) -> bool:
        return self.count >= MOST_TRIALS


@dataclass
class SetSearch:
    """With `whole`, a group that does not survive goes whole. Without, no such set is permitted."""

    attempt: Attempt
    state: NodeState
    allowed: AllowedVictims
    absence: Absence
    budget: SearchBudget
    whole: bool
    trial: RoomTrial | None  # A quicker judge, which gives no reasons.

    def among(self, pool: Sequence[Candidate], at_least: int) -> frozenset[str] | Cause:
        """Return victims of which none can be spared. No set that works has fewer than `at_least`."""
        are_all_permitted = self._permits({each.key for each in pool})
        permitted = [each for each in pool if are_all_permitted or self._permits({each.key})]
        guess = guess_victims(self.attempt.situation, self.state, permitted, self._permits)
        outcome = guess if guess and self._fits(guess) else self._choose(permitted)
        if not isinstance(outcome, Cause):
            return self._reprieve(outcome, guess, 1 if self.whole else at_least)
        objection = self.allowed.objection(self.allowed.victims({each.key for each in pool}))
        return objection if objection and outcome.evictable else outcome

    def _choose(self, pool: Sequence[Candidate]) -> frozenset[str] | Cause:
        """Return any permitted set that works."""
        keys = [each.key for each in reversed(pool)]
        outcome = self._judge(frozenset(keys))
        if isinstance(outcome, Seat):
            return self._within_limits(keys) or _UNFINISHED
        if not outcome.evictable and not self.budget.spent:
            # The pod may need one of them beside it, as with inter-pod affinity.
            for anchor in keys:
                rest = [key for key in keys if key != anchor]
                if self._fits(frozenset(rest)) and (chosen := self._within_limits(rest)):
                    return chosen
        return outcome

    def _within_limits(self, keys: Sequence[str]) -> frozenset[str] | None:
        """Given pods whose eviction works, the most important first, spare enough of them to be permitted."""
        limited = [key for key in keys if self.allowed.is_limited(key)]
        open_ends = [(frozenset(keys).difference(limited), limited, True)]
        while open_ends:
            chosen, undecided, known_to_fit = open_ends.pop()
            rest = [key for key in undecided if self._permits(chosen | {key})]
            if not (known_to_fit and rest == undecided) and not self._fits(chosen.union(rest)):
                continue
            if self._permits(chosen.union(rest)):
                return chosen.union(rest)
            if not self.budget.spent:
                open_ends += [(chosen | {rest[0]}, rest[1:], True), (chosen, rest[1:], False)]
        return None

    def _reprieve(self, chosen: frozenset[str], guess: Set[str], at_least: int) -> frozenset[str]:
        known = self.allowed.known
        for key in sorted(chosen, key=lambda key: (key not in guess, known[key]), reverse=True):
            if len(chosen) > at_least and self._fits(chosen - {key}):
                chosen -= {key}
        return self.allowed.victims(chosen)

    def _permits(self, chosen: Set[str]) -> bool:
        victims = self.allowed.victims(chosen)
        return (self.whole or not self.allowed.broken_groups(chosen)) and not self.allowed.objection(victims)

    def _fits(self, chosen: Set[str]) -> bool:
        if self.trial is None:
            return isinstance(self._judge(chosen), Seat)
        self.budget.count += 1
        self.absence.only(frozenset())
        return self.trial.fits_without(chosen)

    def _judge(self, chosen: Set[str]) -> Seat | Cause:
        self.budget.count += 1
        self.absence.only(self.allowed.victims(chosen) if self.whole else chosen)
        outcome = self.attempt.seat_on(self.state)
        if isinstance(outcome, Cause) and outcome.evictable:
            self.budget.wakes.update(outcome.wakes)
        return outcome


def guess_victims(
    situation: Situation, state: NodeState, pool: Sequence[Candidate], permits: Permits
) -> frozenset[str]:
    view, request, guess = situation.view, situation.request, _Guess(pool, permits)
    assert state.node
    for ask in request.devices:
        cards, unused_only = [], request.card_policy.unused_only
        for card in state.cards(ask.vendor.name):
            if not (card.anonymous or card_misfit(card, ask.card_filter)):
                lacking = deficits_of_card(state.load(card, Plane.NEXT), ask.share, unused_only)
                cards.append(dict(zip(card.counters, lacking, strict=True)))
        guess.cure(cards, ask.share.count)
    own = {
        counter: state.used(counter, Plane.NEXT)
        + (0 if amount is None else amount - allocatable(view, state.node, counter))
        for counter, amount in request.of_node()
    }
    guess.cure([own], 1)
    return frozenset(guess.chosen)


class _Guess:
    def __init__(self, pool: Sequence[Candidate], permits: Permits) -> None:
        self._pool, self._permits = pool, permits
        self.chosen: dict[str, Candidate] = {}

    def cure(self, parts: Sequence[Deficits], count: int) -> None:
        """Choose victims that rid `count` of the parts of their deficits, if there are such."""
        sets = {i: self._cheapest(part) for i, part in enumerate(parts)}
        costs = {i: self._cost(found) for i, found in sets.items() if found is not None}
        # What is permitted stays so with fewer victims. So one question about all can save one for each pair.
        are_all_allowed = count > 2 and self._allows([pod for found in sets.values() for pod in found or ()])
        for left in reversed(range(count)):
            if not costs:
                return
            _, cheapest = min((cost, i) for i, cost in costs.items())
            taken = sets.pop(cheapest) or ()
            del costs[cheapest]
            self.chosen.update((victim.key, victim) for victim in taken)
            freed = {counter for victim in taken for counter in victim.amounts}
            for i, found in sets.items() if left else ():
                is_unhelped = freed.isdisjoint(parts[i])
                if not found or (is_unhelped and (are_all_allowed or self._allows(found))):
                    continue
                sets[i] = again = self._cheapest(parts[i])
                are_all_allowed = are_all_allowed and all(pod in found for pod in again or ())
                del costs[i]
                if again is not None:
                    costs[i] = self._cost(again)

    def _cheapest(self, part: Deficits) -> tuple[Candidate, ...] | None:
        lacks = {counter: deficit for counter, deficit in part.items() if deficit > 0}
        for victim in self.chosen.values() if lacks else ():
            lacks = {c: left for c, lack in lacks.items() if (left := lack - victim.amounts.get(c, 0)) > 0}
        if not lacks:
            return ()
        pods = [p for p in self._pool if not p.amounts.keys().isdisjoint(lacks) and p.key not in self.chosen]
        if not _frees(pods, lacks):
            return None
        fewest = max([_fewest(pods, *lack) for lack in lacks.items()]) if len(pods) > 1 else 1
        for size in range(fewest, len(pods) + 1):
            sets = (found for found in islice(combinations(pods, size), _MOST_SETS) if _frees(found, lacks))
            if best := next(filter(self._allows, sorted(sets, key=self._cost)), None):
                return best
        return None

    def _allows(self, more: Sequence[Candidate]) -> bool:
        return self._permits({*self.chosen, *(victim.key for victim in more)})

    @staticmethod
    def _cost(victims: Sequence[Candidate]) -> tuple[int, ...]:
        """The search has settled the top weight already, so the sum counts first."""
        top, total, count, youth = harm_of(victims) if victims else NO_HARM
        return total, count, top, youth


def _frees(pods: Sequence[Candidate], lacks: Deficits) -> bool:
    for counter, lack in lacks.items():
        for pod in pods:
            lack -= pod.amounts.get(counter, 0)
        if lack > 0:
            return False
    return True


def _fewest(pods: Sequence[Candidate], counter: str, lack: int) -> int:
    sums = accumulate(sorted((pod.amounts.get(counter, 0) for pod in pods), reverse=True))
    return 1 + len([freed for freed in sums if freed < lack])
