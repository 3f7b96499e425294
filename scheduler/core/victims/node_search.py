"""The least harmful victims that let a pod onto one given node."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

from scheduler.core.placement.attempt import Attempt
from scheduler.core.placement.room_trial import room_trial
from scheduler.core.plan import Draft
from scheduler.core.reasons import Cause
from scheduler.core.victims.allowed import AllowedVictims
from scheduler.core.victims.candidates import NO_HARM, Candidate, Harm, harm_of
from scheduler.core.victims.index import VictimIndex
from scheduler.core.victims.sets import SearchBudget, SetSearch
from scheduler.core.view.node import NodeState, Plane
from scheduler.core.view.signals import QUEUE_ROOM

_GANG_STANDS = "node(s) had pods of a gang that has no lower priority, or is not preemptible"


@dataclass(frozen=True, order=True)
class Choice:
    harm: Harm
    node: str
    victims: frozenset[str]


class NodeSearch:
    """Each answer is for the victims that its `allowed` admits."""

    def __init__(self, draft: Draft, attempt: Attempt) -> None:
        self._draft, self._view, self._attempt = draft, draft.view, attempt
        self._index, self.budget = self._view.index(VictimIndex), SearchBudget()
        self._known_sharers: dict[Hashable, list[Candidate]] = {}

    def floor(self, allowed: AllowedVictims) -> Harm | Cause:
        """Return a harm that no node's victims are below, or a veto that stands whoever is evicted."""
        veto = self._attempt.veto()
        if veto is None:
            return NO_HARM
        sharers = self._sharers(allowed, veto.wakes) if veto.evictable else []
        with self._draft.without() as absence:
            absence.only({each.key for each in sharers})
            return self._attempt.veto() or harm_of(sharers[:1])

    def on(self, state: NodeState, allowed: AllowedVictims, at_least: int) -> Choice | Cause:
        """No set that works has fewer than `at_least` victims."""
        self.budget.wakes.clear()
        pool = allowed.meet(self._index.candidates(state, allowed.tier.top_weight))
        found = self.among(state, allowed, pool, at_least)
        if isinstance(found, Choice):
            return found
        # What spans nodes, as a quota does, is also freed elsewhere. Few such pods are tried before many.
        remote = [each for each in self._sharers(allowed, self.budget.wakes) if each.key not in state.seats]
        size = 0
        while isinstance(found, Cause) and size < len(remote) and not self.budget.spent:
            size = 2 * size + 1
            found = self.among(state, allowed, sorted(pool + remote[:size]), at_least)
        if isinstance(found, Choice):
            return found
        stands = found.evictable and any(map(allowed.is_in_protected_gang, state.seats))
        signals = allowed.group_signals((*state.seats, *(each.key for each in remote)))
        return Cause(
            _GANG_STANDS if stands else found.text, wakes=(*found.wakes, *signals), alarm=found.alarm
        )

    def among(
        self, state: NodeState, allowed: AllowedVictims, pool: Sequence[Candidate], at_least: int
    ) -> Choice | Cause:
        outcomes = []
        has_gangs = any(allowed.is_grouped(each.key) for each in pool)
        for whole_gangs in (False, True) if has_gangs else (False,):
            trial = None if whole_gangs else room_trial(self._attempt, state)
            with self._draft.without() as absence:
                search = SetSearch(self._attempt, state, allowed, absence, self.budget, whole_gangs, trial)
                outcomes.append(search.among(pool, at_least))
        sets = [each for each in outcomes if not isinstance(each, Cause)]
        best = min(sets, key=allowed.harm, default=outcomes[-1])
        return best if isinstance(best, Cause) else Choice(allowed.harm(best), state.name, best)

    def _sharers(self, allowed: AllowedVictims, signals: Iterable[str]) -> list[Candidate]:
        """A cause that a counter of many nodes could cure has that counter among its signals."""
        shared = (
            name for name in signals if self._view.shared(name, Plane.NEXT) or name.startswith(QUEUE_ROOM)
        )
        names = tuple(sorted(shared))
        key = (allowed, names)
        if key not in self._known_sharers:
            self._known_sharers[key] = allowed.meet(self._index.sharers(names))
        return self._known_sharers[key]
