"""Which sets of pods one preemptor may evict together."""

from collections.abc import Iterable, Set

from scheduler.core.reasons import Cause
from scheduler.core.victims.candidates import LATEST, Candidate, Harm, candidate_of, harm_of
from scheduler.core.victims.pdb import Budgets
from scheduler.core.victims.whole_gangs import VictimGroup, victim_group
from scheduler.core.view.view import View
from schemas.budget import budgets_signal

RECHECK_SECONDS = 1  # No signal tells when a reserved pod is bound, or a bound one starts.


class AllowedVictims:
    """Make it, and `meet` the candidates, while no victim is out of the draft."""

    def __init__(self, view: View, now: float, priority: int) -> None:
        self.view, self.now, self._priority = view, now, priority
        self.budgets = Budgets(view)
        self.top_weight = 0  # The highest that a victim may have.
        self.node = ""  # The only one on which there may be victims, if any.
        self.spared: Set[str] = frozenset()  # Pods that the preemptor's gang needs.
        self.known: dict[str, Candidate] = {}
        self._groups: dict[str, VictimGroup | None] = {}

    def meet(self, candidates: Iterable[Candidate]) -> list[Candidate]:
        """Return those that may be evicted now."""
        ready = [each for each in candidates if self._is_ready(each)]
        for candidate in ready:
            self.known[candidate.key] = candidate
            if candidate.key not in self._groups:
                group = self._groups[candidate.key] = victim_group(self.view, self.view.pods[candidate.key])
                for key in group.members if group else ():
                    self._groups[key] = group
                    member = candidate_of(self.view, key)
                    if member and self.node in ("", self.view.seats[key].node):
                        self.known[key] = member
        return [each for each in ready if not self.is_outranked(each.key)]

    def is_outranked(self, key: str) -> bool:
        """Say whether the pod's group stands as high as the preemptor."""
        group = self._groups.get(key)
        return group is not None and group.priority >= self._priority

    def group_signals(self, keys: Iterable[str]) -> list[str]:
        """Name the signals on which it rests what the groups of these pods can spare."""
        return sorted({signal for group in map(self._groups.get, keys) if group for signal in group.guards})

    def is_grouped(self, key: str) -> bool:
        return self._groups[key] is not None

    def is_limited(self, key: str) -> bool:
        return self.is_grouped(key) or bool(self.known[key].budgets)

    def broken_groups(self, chosen: Set[str]) -> list[VictimGroup]:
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
            since = max(self.known[key].since if key in self.known else 0 for key in staying)
            return Cause(
                "node(s) had a gang that cannot be evicted whole",
                wakes=tuple(sorted(staying)),
                alarm=self.alarm_for(since),
            )
        return self.budgets.objection(victims)

    def guards(self, victims: Iterable[str]) -> tuple[str, ...]:
        """Name the signals on which it rests that these pods may go."""
        signals = {budgets_signal(self.view.pods[key].namespace) for key in victims}
        for group in set(filter(None, map(self._groups.get, victims))):
            signals.update(group.members, group.guards)
        return tuple(sorted(signals))

    def alarm_for(self, since: int) -> float:
        return self.now + RECHECK_SECONDS if since == LATEST else since if since > self.now else 0

    def _is_ready(self, candidate: Candidate) -> bool:
        due = candidate.weight <= self.top_weight and candidate.since <= self.now
        return due and candidate.key not in self.spared and not self.is_outranked(candidate.key)
