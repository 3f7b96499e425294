"""Who may be evicted for a unit. Disruption budgets, gangs and minimum runtimes hold under every policy."""

from collections.abc import Collection, Container, Sequence, Set
from typing import NamedTuple

import numpy as np

from scheduler.core.plan import Plan
from scheduler.core.queues.accounts import accounts_of, queue_of
from scheduler.core.reasons import Cause
from scheduler.core.victims.candidates import LATEST, Candidate, weight_of
from scheduler.core.victims.overview import VictimOverview
from scheduler.core.victims.stacks import Array, Stacks
from scheduler.core.victims.whole_gangs import VictimGroup
from scheduler.core.view.columns import Ints, Mask
from scheduler.core.view.view import View
from schemas.pod import Pod

SPARED = -1  # In place of a minimum runtime, for a queue whose pods stay.


class Eligible(NamedTuple):
    """One tier of possible victims."""

    top_weight: int  # The highest that a victim may have.
    spared: Container[str] = frozenset()  # The keys of pods that stay, whatever their weight.
    node: str = ""  # The only one on which there may be victims, if any.
    runtimes: Ints | None = None  # By the number of a queue, how long its pods run first. 0 is no queue.

    def admits(self, candidate: Candidate) -> bool:
        return self.covers(candidate) and candidate.key not in self.spared

    def covers(self, candidate: Candidate) -> bool:
        return candidate.weight <= self.top_weight and self.runtime(candidate) != SPARED

    def runtime(self, candidate: Candidate) -> int:
        return 0 if self.runtimes is None else int(self.runtimes[candidate.queue])

    def since(self, candidate: Candidate) -> int:
        """Return when the pod may first be evicted in this tier."""
        runtime = self.runtime(candidate)
        return (
            max(candidate.since, min(runtime - candidate.youth, LATEST)) if runtime > 0 else candidate.since
        )

    def covered(self, pods: Stacks) -> Mask:
        light: Mask = pods.weight <= self.top_weight
        return light if self.runtimes is None else light & (self.runtimes != SPARED).take(pods.queue)

    def since_of(self, pods: Stacks) -> Array:
        if self.runtimes is None or self.runtimes.max() <= 0:
            return pods.since
        runtimes = self.runtimes.take(pods.queue)
        return np.where(runtimes > 0, np.clip(pods.start + runtimes, pods.since, LATEST), pods.since)


class AllBut(Container[str]):
    """The `spared` of a tier that names its few victims."""

    def __init__(self, keys: Container[str]) -> None:
        self._keys = keys

    def __contains__(self, key: object) -> bool:
        return key not in self._keys


class VictimPolicy:
    subject = "Preemption"  # What a message calls it.
    nodes: Collection[str] | None = None  # The only ones worth a search. The bounds do not see who is spared.
    limits_sets = False  # Set it if `objection` can object: the search then weighs pods against each other.

    def tiers(self) -> Sequence[Eligible]:
        """Return who may go, by rising weight. The first tier that has a set of victims wins.

        The weights may start again from the lowest, with more queues. The last tier covers all the others.
        """
        raise NotImplementedError

    def protects(self, gang: VictimGroup) -> bool:
        """Say whether the gang keeps all its members, whichever tier they are in."""
        raise NotImplementedError

    def meet(self, gang: VictimGroup) -> None:
        """Learn of a gang whose members may be among the victims."""

    def objection(self, victims: Set[str]) -> Cause | None:
        """Say why these may not go together. It must also object to any set that contains them."""
        return None

    def preconditions(self, victims: Set[str]) -> Plan:
        """Return the ceilings and guards that must hold at the commit for these to go."""
        return Plan()


class ByPriority(VictimPolicy):
    """Pods and gangs of lower priority may go, the lowest first. Priority does not count between queues."""

    def __init__(self, view: View, pod: Pod, priority: int, spared: Container[str] = frozenset()) -> None:
        self._priority = priority
        lower = sorted(each for each in view.index(VictimOverview).priorities if each < priority)
        runtimes = runtimes_for(view, queue_of(view, pod)) if lower else None
        self._tiers = [Eligible(weight_of(each), spared, runtimes=runtimes) for each in lower]

    def tiers(self) -> Sequence[Eligible]:
        return self._tiers

    def protects(self, gang: VictimGroup) -> bool:
        return gang.priority >= self._priority


def outranks_any(view: View, priority: int) -> bool:
    return min(view.index(VictimOverview).priorities, default=priority) < priority


def runtimes_for(view: View, preemptors_queue: str) -> Ints | None:
    """A pod in a queue preempts only there, and pods that are in none."""
    accounts = accounts_of(view)
    if accounts is None:
        return None
    queues = accounts.tree.queues
    runtimes = np.full(len(queues) + 1, SPARED, np.int64)
    runtimes[0] = 0
    for queue in [queues[preemptors_queue]] if preemptors_queue in queues else queues.values():
        runtimes[queue.number] = queue.inherited("preempt_min_runtime")
    return runtimes


def longest_runtimes(view: View) -> Ints | None:
    """For a ground on which pods of any queue go: each runs as long first as its queue ever asks."""
    accounts = accounts_of(view)
    if accounts is None:
        return None
    runtimes = np.zeros(len(accounts.tree.queues) + 1, np.int64)
    for queue in accounts.tree.queues.values():
        runtimes[queue.number] = queue.longest_min_runtime
    return runtimes
