"""The victims of a queue that takes its share back: pods of queues that have borrowed it."""

from collections import Counter
from collections.abc import Container, Mapping, Sequence, Set
from typing import NamedTuple

import numpy as np

from scheduler.core.plan import Plan
from scheduler.core.queues.accounts import Accounts
from scheduler.core.queues.reclaim import Loss, Standings, min_runtime
from scheduler.core.queues.tree import QueueNode
from scheduler.core.reasons import Cause
from scheduler.core.victims.candidates import weight_of
from scheduler.core.victims.overview import VictimOverview
from scheduler.core.victims.policy import SPARED, Eligible, VictimPolicy
from scheduler.core.victims.whole_gangs import VictimGroup
from scheduler.core.view import signals
from schemas.resources import total

_MOST_STEPS = 4  # In which the circle of queues that may lose pods is widened.


class _Size(NamedTuple):
    queue: QueueNode
    amounts: frozenset[tuple[str, int]]


class ByShare(VictimPolicy):
    """Queues above their share pay first, those of low priority before others. Pods go by their own."""

    subject = "Reclaim"
    limits_sets = True

    def __init__(
        self, accounts: Accounts, leaf: QueueNode, asked: Mapping[str, int], spared: Container[str]
    ) -> None:
        self._accounts, self._leaf, self._asked = accounts, leaf, asked
        active = [each for each in accounts.tree.root.descendants() if accounts.balance(each).pods]
        self._standings = Standings.of(accounts, {*active, *leaf.path[:-1]})
        self._gangs: dict[str, VictimGroup] = {}
        self._sizes: dict[str, _Size] = {}
        self._answers: dict[frozenset[tuple[_Size, int]], str] = {}
        self._tiers = self._in_tiers(active, spared)

    def tiers(self) -> Sequence[Eligible]:
        return self._tiers

    def protects(self, gang: VictimGroup) -> bool:
        return not gang.is_preemptible

    def meet(self, gang: VictimGroup) -> None:
        self._gangs.update(dict.fromkeys(gang.members, gang))

    def objection(self, victims: Set[str]) -> Cause | None:
        sizes, gangs = Counter[_Size](), set[VictimGroup]()
        for key in victims:
            gang = self._gangs.get(key)
            if gang is None or not gang.members <= victims:
                sizes[self._size(key)] += 1
            elif gang not in gangs:
                gangs.add(gang)
                members = [self._size(member) for member in sorted(gang.members)]
                whole = total(*(dict(member.amounts) for member in members))
                sizes[_Size(members[0].queue, frozenset(whole.items()))] += 1
        # A search asks about many sets that differ only in their pods' names.
        if (asked := frozenset(sizes.items())) not in self._answers:
            losses = [Loss(size.queue, dict(size.amounts), times) for size, times in asked]
            self._answers[asked] = self._standings.objection(self._leaf, self._asked, losses)
        why = self._answers[asked]
        return Cause(f"node(s) had pods whose eviction {why}") if why else None

    def preconditions(self, victims: Set[str]) -> Plan:
        """Reclaims go one after another, or two could each take the last that a queue may lose."""
        return Plan(guards=(signals.RECLAIMED,))

    def _size(self, key: str) -> _Size:
        if key not in self._sizes:
            queue, amounts = self._accounts.seated_as(key)
            self._sizes[key] = _Size(queue, frozenset(amounts.items()))
        return self._sizes[key]

    def _in_tiers(self, active: Sequence[QueueNode], spared: Container[str]) -> list[Eligible]:
        steps: dict[tuple[int, int], list[QueueNode]] = {}
        for queue in active:
            held = self._standings.held[queue]
            # A queue can be above in one resource, and a pod of it take only that.
            pods = (Loss(queue, {name: held[name]}) for name in self._accounts.tree.resources if name in held)
            grounds = (self._standings.ground(self._leaf, self._asked, each, {}) for each in pods)
            if ground := min(filter(None, grounds), default=None):
                steps.setdefault((ground, queue.fact.priority), []).append(queue)
        weights = sorted(map(weight_of, self._accounts.view.index(VictimOverview).priorities))
        runtimes, tiers = np.full(len(self._accounts.tree.queues) + 1, SPARED, np.int64), []
        for number, step in enumerate(sorted(steps), 1):
            for queue in steps[step]:
                runtimes[queue.number] = min_runtime(self._leaf, queue)
            if number < _MOST_STEPS or number == len(steps):
                tiers += [Eligible(weight, spared, runtimes=runtimes.copy()) for weight in weights]
        return tiers
