"""The least harmful victims that let a pod onto one given node."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

from scheduler.core.constraints.base import Situation
from scheduler.core.placement.attempt import Attempt
from scheduler.core.plan import Absence, Draft
from scheduler.core.reasons import Cause
from scheduler.core.victims.allowed import AllowedVictims
from scheduler.core.victims.candidates import Candidate, Harm, harm_of, weight_of
from scheduler.core.victims.index import VictimIndex
from scheduler.core.victims.sets import SearchBudget, SetSearch
from scheduler.core.view.node import NodeState, Plane
from schemas.seat import Seat

_GANG_STANDS = "node(s) had pods of a gang that has no lower priority, or is not preemptible"


@dataclass(frozen=True, order=True)
class Choice:
    harm: Harm
    node: str
    victims: frozenset[str]


class NodeSearch:
    """Its answers are for victims of at most `allowed.top_weight`."""

    def __init__(self, draft: Draft, situation: Situation) -> None:
        self._draft, self._view, priority = draft, situation.view, situation.pod.priority
        self._index, self.budget = self._view.index(VictimIndex), SearchBudget()
        self.attempt = Attempt(replace(situation, plane=Plane.NEXT))
        self.allowed = AllowedVictims(self._view, situation.now, priority)
        self.weights = sorted(weight_of(lower) for lower in self._index.priorities if lower < priority)
        self._known_sharers: dict[Hashable, list[Candidate]] = {}

    def floor(self) -> Harm | Cause:
        """Return a harm that no node's victims are below, or a veto that stands whoever is evicted."""
        if (veto := self.attempt.veto()) is None:
            return Harm(0, 0, 0, 0)
        sharers = self._sharers(veto.wakes) if veto.evictable else []
        with Absence(self._draft) as absence:
            absence.only({each.key for each in sharers})
            return self.attempt.veto() or harm_of(sharers[:1])

    def on(self, state: NodeState, at_least: int) -> Choice | Cause:
        """No set that works has fewer than `at_least` victims."""
        self.budget.wakes.clear()
        pool = self.allowed.meet(self._index.candidates(state))
        found = self._among(state, pool, at_least)
        if isinstance(found, Choice):
            return found
        # What spans nodes, as a quota does, is also freed elsewhere. Few such pods are tried before many.
        remote = [each for each in self._sharers(self.budget.wakes) if each.key not in state.seats]
        size = 0
        while isinstance(found, Cause) and size < len(remote) and not self.budget.spent:
            size = 2 * size + 1
            found = self._among(state, sorted(pool + remote[:size]), at_least)
        if isinstance(found, Choice):
            return found
        stands = found.evictable and any(map(self.allowed.is_outranked, state.seats))
        signals = self.allowed.group_signals((*state.seats, *(each.key for each in remote)))
        return Cause(
            _GANG_STANDS if stands else found.text, wakes=(*found.wakes, *signals), alarm=found.alarm
        )

    def within(self, state: NodeState) -> frozenset[str] | None:
        """Return the victims that a node needs, all of them on that node and of the lowest priority."""
        if isinstance(self.attempt.seat_on(state), Seat):
            return frozenset()
        self.allowed.node = state.name
        for weight in self.weights:
            self.allowed.top_weight = weight
            found = self._among(state, self.allowed.meet(self._index.candidates(state)), 1)
            if isinstance(found, Choice):
                return found.victims
        return None

    def _among(self, state: NodeState, pool: Sequence[Candidate], at_least: int) -> Choice | Cause:
        outcomes = []
        for whole in (False, True) if any(self.allowed.is_grouped(each.key) for each in pool) else (False,):
            with Absence(self._draft) as absence:
                search = SetSearch(self.attempt, state, self.allowed, absence, self.budget, whole)
                outcomes.append(search.among(pool, at_least))
        sets = [each for each in outcomes if not isinstance(each, Cause)]
        best = min(sets, key=self.allowed.harm, default=outcomes[-1])
        return best if isinstance(best, Cause) else Choice(self.allowed.harm(best), state.name, best)

    def _sharers(self, signals: Iterable[str]) -> list[Candidate]:
        """A cause that a counter of many nodes could cure has that counter among its signals."""
        names = tuple(sorted(name for name in signals if self._view.shared(name, Plane.NEXT)))
        key = (self.allowed.top_weight, names)
        if key not in self._known_sharers:
            self._known_sharers[key] = self.allowed.meet(self._index.sharers(names))
        return self._known_sharers[key]
