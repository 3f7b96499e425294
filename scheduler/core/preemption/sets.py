"""The search for a minimal set of victims for one node, judged exactly."""

from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from types import TracebackType
from typing import Self

from scheduler.core.attempt import Attempt
from scheduler.core.causes import Cause
from scheduler.core.nodes import NodeState
from scheduler.core.plan import Draft
from scheduler.core.preemption.guess import guess_victims
from scheduler.core.preemption.limits import Limits
from scheduler.core.preemption.victims import Candidate
from schemas.seat import Seat

# Choosing under budgets is a knapsack problem. Past this many trials, a decision tries only guesses for it.
MOST_TRIALS = 2000

_UNFINISHED = Cause("node(s) had no set of pods that may be evicted together", evictable=True)


class Absence:
    """Keeps a changing set of pods out of the draft. Leaving the `with` block puts them back."""

    def __init__(self, draft: Draft) -> None:
        self._draft, self._checkpoint = draft, draft.checkpoint()
        self._out: dict[str, Seat] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self._draft.rollback(self._checkpoint)

    def only(self, keys: Set[str]) -> None:
        for key in self._out.keys() - keys:
            self._draft.seat(key, self._out.pop(key))
        for key in keys - self._out.keys():
            self._out[key] = self._draft.view.seats[key]
            self._draft.seat(key, None)


@dataclass
class Trials:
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
    limits: Limits
    absence: Absence
    trials: Trials
    whole: bool

    def among(self, pool: Sequence[Candidate], at_least: int) -> frozenset[str] | Cause:
        """Return victims of which none can be spared. No set that works has fewer than `at_least`."""
        allowed = [each for each in pool if self._permits({each.key})]
        guess = guess_victims(self.attempt.situation, self.state, allowed, self._permits)
        outcome = guess if guess and self._fits(guess) else self._choose(allowed)
        if not isinstance(outcome, Cause):
            return self._reprieve(outcome, guess, 1 if self.whole else at_least)
        objection = self.limits.objection(self.limits.victims({each.key for each in pool}))
        return objection if objection and outcome.evictable else outcome

    def _choose(self, pool: Sequence[Candidate]) -> frozenset[str] | Cause:
        """Return any permitted set that works."""
        keys = [each.key for each in reversed(pool)]
        outcome = self._judge(frozenset(keys))
        if isinstance(outcome, Seat):
            return self._within_limits(keys) or _UNFINISHED
        if not outcome.evictable and not self.trials.spent:
            # The pod may need one of them beside it, as with inter-pod affinity.
            for anchor in keys:
                rest = [key for key in keys if key != anchor]
                if self._fits(frozenset(rest)) and (chosen := self._within_limits(rest)):
                    return chosen
        return outcome

    def _within_limits(self, keys: Sequence[str]) -> frozenset[str] | None:
        """Given pods whose eviction works, the most important first, spare enough of them to be permitted."""
        limited = [key for key in keys if self.limits.is_limited(key)]
        open_ends = [(frozenset(keys).difference(limited), limited, True)]
        while open_ends:
            chosen, undecided, known_to_fit = open_ends.pop()
            rest = [key for key in undecided if self._permits(chosen | {key})]
            if not (known_to_fit and rest == undecided) and not self._fits(chosen.union(rest)):
                continue
            if self._permits(chosen.union(rest)):
                return chosen.union(rest)
            if not self.trials.spent:
                open_ends += [(chosen | {rest[0]}, rest[1:], True), (chosen, rest[1:], False)]
        return None

    def _reprieve(self, chosen: frozenset[str], guess: Set[str], at_least: int) -> frozenset[str]:
        known = self.limits.known
        for key in sorted(chosen, key=lambda key: (key not in guess, known[key]), reverse=True):
            if len(chosen) > at_least and self._fits(chosen - {key}):
                chosen -= {key}
        return self.limits.victims(chosen)

    def _permits(self, chosen: Set[str]) -> bool:
        victims = self.limits.victims(chosen)
        return (self.whole or not self.limits.broken_groups(chosen)) and not self.limits.objection(victims)

    def _fits(self, chosen: Set[str]) -> bool:
        return isinstance(self._judge(chosen), Seat)

    def _judge(self, chosen: Set[str]) -> Seat | Cause:
        self.trials.count += 1
        self.absence.only(self.limits.victims(chosen) if self.whole else chosen)
        outcome = self.attempt.seat_on(self.state)
        if isinstance(outcome, Cause) and outcome.evictable:
            self.trials.wakes.update(outcome.wakes)
        return outcome
