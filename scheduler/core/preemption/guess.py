"""The victims that arithmetic suggests for one node: those of its cheapest cards, then of the node itself."""

from collections.abc import Callable, Sequence, Set
from itertools import accumulate, combinations, islice

from scheduler.core.columns import allocatable
from scheduler.core.constraints.base import Situation
from scheduler.core.fit import card_misfit
from scheduler.core.nodes import NodeState, Plane
from scheduler.core.preemption.needs import card_deficits, node_wants
from scheduler.core.preemption.victims import Candidate, Harm, harm_of

_MOST_SETS = 256  # Tried of each size.
_HARMLESS = Harm(0, 0, 0, 0)

Deficits = dict[str, int]
Permits = Callable[[Set[str]], bool]


def guess_victims(
    situation: Situation, state: NodeState, pool: Sequence[Candidate], permits: Permits
) -> frozenset[str]:
    view, demand, guess = situation.view, situation.demand, _Guess(pool, permits)
    assert state.node
    for ask in demand.asks:
        cards = [
            dict(zip(card.counters, card_deficits(state.load(card, Plane.NEXT), ask, demand), strict=True))
            for card in state.cards(ask.vendor.name)
            if not (card.anonymous or card_misfit(card, ask.card_filter))
        ]
        guess.cure(cards, ask.share.count)
    own = {
        counter: state.used(counter, Plane.NEXT)
        + (0 if amount is None else amount - allocatable(view, state.node, counter))
        for counter, amount in node_wants(demand)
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
        for left in reversed(range(count)):
            costs = [(self._cost(found), i) for i, found in sets.items() if found is not None]
            if not costs:
                return
            taken = sets.pop(min(costs)[1]) or ()
            self.chosen.update((victim.key, victim) for victim in taken)
            for i, found in sets.items() if left else ():
                helped = any(counter in victim.amounts for victim in taken for counter in parts[i])
                if found and (helped or not self._allows(found)):
                    sets[i] = self._cheapest(parts[i])

    def _cheapest(self, part: Deficits) -> tuple[Candidate, ...] | None:
        lacks = {
            counter: lack
            for counter, deficit in part.items()
            if (lack := deficit - sum(each.amounts.get(counter, 0) for each in self.chosen.values())) > 0
        }
        if not lacks:
            return ()
        pods = [p for p in self._pool if not p.amounts.keys().isdisjoint(lacks) and p.key not in self.chosen]
        for size in range(max(_fewest(pods, *lack) for lack in lacks.items()), len(pods) + 1):
            sets = (
                found
                for found in islice(combinations(pods, size), _MOST_SETS)
                if all(sum([p.amounts.get(c, 0) for p in found]) >= lack for c, lack in lacks.items())
            )
            if best := next(filter(self._allows, sorted(sets, key=self._cost)), None):
                return best
        return None

    def _allows(self, more: Sequence[Candidate]) -> bool:
        return self._permits({*self.chosen, *(victim.key for victim in more)})

    @staticmethod
    def _cost(victims: Sequence[Candidate]) -> tuple[int, ...]:
        """The search has settled the top weight already, so the sum counts first."""
        top, total, count, youth = harm_of(victims) if victims else _HARMLESS
        return total, count, top, youth


def _fewest(pods: Sequence[Candidate], counter: str, lack: int) -> int:
    sums = accumulate(sorted((pod.amounts.get(counter, 0) for pod in pods), reverse=True))
    return 1 + sum(freed < lack for freed in sums)
