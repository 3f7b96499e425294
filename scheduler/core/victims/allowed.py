"""Which sets of pods one preemptor may evict together."""

from collections.abc import Iterable, Set
from copy import copy
from typing import NamedTuple, Self

from scheduler.core.plan import Plan
from scheduler.core.reasons import Cause
from scheduler.core.victims.candidates import LATEST, Candidate, Harm, candidate_of, harm_of, pool_guards
from scheduler.core.victims.pdb import Budgets
from scheduler.core.victims.policy import Eligible, VictimPolicy
from scheduler.core.victims.whole_gangs import VictimGroup, victim_group
from scheduler.core.view.view import View
from schemas.budget import budgets_signal

_NOBODY = Eligible(top_weight=-1)
RECHECK_SECONDS = 1  # No signal tells when a reserved pod is bound, or a bound one starts.


class Preconditions(NamedTuple):
    charges: dict[str, int]  # What the hold adds to counters that span nodes.
    plan: Plan  # Only ceilings and guards.


class AllowedVictims:
    """Make it, and `meet` the candidates, while no victim is out of the draft."""

    def __init__(self, view: View, now: float, policy: VictimPolicy, tier: Eligible = _NOBODY) -> None:
        self.view, self.now, self._policy, self.tier = view, now, policy, tier
        self.budgets = Budgets(view)
        self.known: dict[str, Candidate] = {}
        self._groups: dict[str, VictimGroup | None] = {}

    def in_tier(self, tier: Eligible) -> Self:
        """Return the same for another tier. What the two learn of pods and gangs is shared."""
        other = copy(self)
        other.tier = tier
        return other

    def meet(self, candidates: Iterable[Candidate]) -> list[Candidate]:
        """Return those that may be evicted now."""
        ready = [each for each in candidates if self._is_ready(each)]
        for candidate in ready:
            self.known[candidate.key] = candidate
            if candidate.key not in self._groups:
                group = self._groups[candidate.key] = victim_group(self.view, self.view.pods[candidate.key])
                if group:
                    self._policy.meet(group)
                for key in group.members if group else ():
                    self._groups[key] = group
                    member = candidate_of(self.view, key)
                    if member and self.tier.node in ("", self.view.seats[key].node):
                        self.known[key] = member
        return [each for each in ready if not self.is_in_protected_gang(each.key)]

    def is_in_protected_gang(self, key: str) -> bool:
        """Say whether the pod's group is one that the policy protects."""
        group = self._groups.get(key)
        return group is not None and self._policy.protects(group)

    def group_signals(self, keys: Iterable[str]) -> list[str]:
        """Name the signals on which it rests what the groups of these pods can spare."""
        return sorted({signal for group in map(self._groups.get, keys) if group for signal in group.guards})

    def is_grouped(self, key: str) -> bool:
        return self._groups[key] is not None

    def is_limited(self, key: str) -> bool:
        """Say whether the pod's eviction could keep another's from being allowed."""
        return self._policy.limits_sets or self.is_grouped(key) or bool(self.known[key].budgets)

    def broken_groups(self, chosen: Set[str]) -> list[VictimGroup]:
        if not any(map(self._groups.get, chosen)):
            return []
        groups = dict.fromkeys(filter(None, map(self._groups.get, sorted(chosen))))
        return [group for group in groups if not group.survives(group.members & chosen)]

    def victims(self, chosen: Set[str]) -> frozenset[str]:
        """Add the rest of every group that does not survive."""
        return frozenset(chosen).union(*(group.members for group in self.broken_groups(chosen)))

    def harm(self, victims: Iterable[str]) -> Harm:
        return harm_of([self.known[key] for key in victims])

    def staying(self, victims: Iterable[str]) -> list[str]:
        return [key for key in victims if key not in self.known or not self._is_ready(self.known[key])]

    def objection(self, victims: Set[str]) -> Cause | None:
        if staying := self.staying(victims):
            since = max(self.tier.since(self.known[key]) if key in self.known else 0 for key in staying)
            return Cause(
                "node(s) had a gang that cannot be evicted whole",
                wakes=tuple(sorted(staying)),
                alarm=self.alarm_for(since),
            )
        return self.budgets.objection(victims) or self._policy.objection(victims)

    def preconditions(self, victims: Set[str]) -> Preconditions:
        """Return all on which it rests that these pods may go."""
        signals = {budgets_signal(self.view.pods[key].namespace) for key in victims}
        signals |= pool_guards(self.view, victims)
        for group in set(filter(None, map(self._groups.get, victims))):
            signals.update(group.members, group.guards)
        charges, ceilings = self.budgets.booking(victims)
        own = Plan(ceilings=ceilings, guards=tuple(sorted(signals)))
        return Preconditions(charges, own + self._policy.preconditions(victims))

    def alarm_for(self, since: int) -> float:
        """Return when to look again at a pod that may be evicted from `since` on, or 0."""
        if since == LATEST:
            return self.now + RECHECK_SECONDS
        return since if since > self.now else 0

    def _is_ready(self, candidate: Candidate) -> bool:
        is_due = self.tier.admits(candidate) and self.tier.since(candidate) <= self.now
        return is_due and not self.is_in_protected_gang(candidate.key)
