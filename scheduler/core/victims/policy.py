"""Who may be evicted for a unit. Disruption budgets, gangs and minimum runtimes hold under every policy."""

from collections.abc import Collection, Container, Sequence, Set
from typing import NamedTuple

from scheduler.core.plan import Plan
from scheduler.core.reasons import Cause
from scheduler.core.victims.candidates import Candidate, weight_of
from scheduler.core.victims.index import VictimIndex
from scheduler.core.victims.whole_gangs import VictimGroup
from scheduler.core.view.view import View


class Eligible(NamedTuple):
    """One tier of possible victims."""

    top_weight: int  # The highest that a victim may have.
    spared: Container[str] = frozenset()  # The keys of pods that stay, whatever their weight.
    node: str = ""  # The only one on which there may be victims, if any.

    def admits(self, candidate: Candidate) -> bool:
        return candidate.weight <= self.top_weight and candidate.key not in self.spared


class AllBut(Container[str]):
    """The `spared` of a tier that names its few victims."""

    def __init__(self, keys: Container[str]) -> None:
        self._keys = keys

    def __contains__(self, key: object) -> bool:
        return key not in self._keys


class VictimPolicy:
    nodes: Collection[str] | None = None  # The only ones worth a search. The bounds do not see who is spared.
    limits_sets = False  # Set it if `objection` can object: the search then weighs pods against each other.

    def tiers(self) -> Sequence[Eligible]:
        """Return who may go, by rising weight. The first tier that has a set of victims wins."""
        raise NotImplementedError

    def protects(self, gang: VictimGroup) -> bool:
        """Say whether the gang keeps all its members, whichever tier they are in."""
        raise NotImplementedError

    def objection(self, victims: Set[str]) -> Cause | None:
        """Say why these may not go together. It must also object to any set that contains them."""
        return None

    def preconditions(self, victims: Set[str]) -> Plan:
        """Return the ceilings and guards that must hold at the commit for these to go."""
        return Plan()


class ByPriority(VictimPolicy):
    """Pods and gangs of lower priority may go, the lowest first."""

    def __init__(self, view: View, priority: int, spared: Container[str] = frozenset()) -> None:
        self._priority = priority
        lower = sorted(each for each in view.index(VictimIndex).priorities if each < priority)
        self._tiers = [Eligible(weight_of(each), spared) for each in lower]

    def tiers(self) -> Sequence[Eligible]:
        return self._tiers

    def protects(self, gang: VictimGroup) -> bool:
        return gang.priority >= self._priority


def outranks_any(view: View, priority: int) -> bool:
    return min(view.index(VictimIndex).priorities, default=priority) < priority
