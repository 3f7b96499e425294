"""Which PodDisruptionBudgets the Eviction API would ask about a pod, and what they still allow."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property

import numpy as np

from scheduler.core.constraints.pods.index import anchors
from scheduler.core.reasons import Cause
from scheduler.core.view.columns import Mask
from scheduler.core.view.node import Plane
from scheduler.core.view.view import Index, View
from schemas.budget import Budget, Health, unready_signal
from schemas.fact import Fact
from schemas.ledger import Ceiling
from schemas.pod import Pod
from schemas.rules import PodSet
from schemas.seat import Stage

NO_BUDGET, SEVERAL_BUDGETS = 0, 1  # The other numbers each stand for one.
_MOST_ANSWERS = 10_000


def alters_coverage(old: Fact | None, new: Fact | None) -> bool:
    """Most changes of a budget are of its counts alone."""
    if isinstance(old, Budget) and isinstance(new, Budget):
        return _terms(old) != _terms(new)
    return isinstance(old or new, Budget)


def _terms(budget: Budget) -> tuple[object, ...]:
    return budget.selector, budget.waives_unready, budget.problem


class _Namespace:
    def __init__(self, budgets: list[Budget]) -> None:
        self.budgets = sorted(budgets, key=lambda budget: (budget.name, budget.uid))
        selectors = [budget.selector for budget in budgets if budget.selector]
        tested = {each.key for selector in selectors for each in selector.match_expressions}
        self._label_keys = sorted(tested.union(*(selector.match_labels for selector in selectors)))
        self._waiving = {(budget.key,) for budget in budgets if budget.waives_unready}
        self._answers: dict[tuple[str | None, ...], tuple[str, ...]] = {}

    def covering(self, pod: Pod) -> tuple[str, ...]:
        if not pod.node or pod.health is Health.PENDING or pod.deleted is not None:
            return ()
        selecting = self.selecting(pod)
        # A pod under several budgets is refused before its readiness is looked at.
        return () if pod.health is Health.UNREADY and selecting in self._waiving else selecting

    def selecting(self, pod: Pod) -> tuple[str, ...]:
        values = tuple(map(pod.labels.get, self._label_keys))
        if values not in self._answers:
            if len(self._answers) > _MOST_ANSWERS:
                self._answers.clear()
            self._answers[values] = tuple(each.key for each in self.budgets if each.covers(pod.labels))
        return self._answers[values]


class Coverage(Index):
    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.numbers: dict[str, int] = {}  # By a budget's key, for arrays. They differ between workers.
        self._unused: list[int] = []
        self._namespaces: dict[str, _Namespace] = {}

    def take_in(self) -> None:
        self.take_in_facts(Budget)

    def fact_changed(self, old: Fact | None, new: Fact | None) -> None:
        if not isinstance(budget := new or old, Budget) or not alters_coverage(old, new):
            return
        if old is None:
            self.numbers[budget.key] = self._unused.pop() if self._unused else self.size
        elif new is None:
            self._unused.append(self.numbers.pop(budget.key))
        known = self._namespaces.pop(budget.namespace, None)
        others = [each for each in known.budgets if each.uid != budget.uid] if known else []
        if budgets := [*others, budget] if new else others:
            self._namespaces[budget.namespace] = _Namespace(budgets)

    @property
    def size(self) -> int:
        return SEVERAL_BUDGETS + 1 + len(self.numbers) + len(self._unused)

    def covering(self, pod: Pod) -> tuple[str, ...]:
        """Return the keys of the budgets that have a say in the pod's eviction, by their names."""
        namespace = self._namespaces.get(pod.namespace)
        return namespace.covering(pod) if namespace else ()

    def selecting(self, pod: Pod) -> tuple[str, ...]:
        """Return those that would have a say if the pod were running and ready."""
        namespace = self._namespaces.get(pod.namespace)
        return namespace.selecting(pod) if namespace else ()

    def number_of(self, budgets: tuple[str, ...]) -> int:
        if len(budgets) > 1:
            return SEVERAL_BUDGETS
        return self.numbers[budgets[0]] if budgets else NO_BUDGET


class Budgets:
    """Make it before any victim is taken out of the draft. Budgets and pods are named by their keys."""

    def __init__(self, view: View) -> None:
        self._view, self._known, self._coverage = view, view.facts(Budget), view.index(Coverage)
        # A large gang has thousands of victims, and asks again for each member.
        victims = view.preemptors if self._known else ()
        planned = (key for key in victims if key in view.seats and key in view.pods)
        running = (view.pods[key] for key in planned if view.seats[key].stage is Stage.BOUND)
        # A budget lists a victim, and has counted it, a moment before the pod is seen to terminate.
        self._planned = Counter(
            budget.key for pod in running for budget in self.covering(pod) if pod.name not in budget.disrupted
        )
        self._causes: dict[tuple[tuple[str, ...], frozenset[str]], Cause] = {}

    @cached_property
    def spent(self) -> Mask | None:
        """Say, by the numbers of `Coverage`, whose pods cannot be evicted at all."""
        if not self._known:
            return None
        spent = np.zeros(self._coverage.size, bool)
        spent[SEVERAL_BUDGETS] = True
        spent[[number for key, number in self._coverage.numbers.items() if not self._left(key)]] = True
        return spent

    def covering(self, pod: Pod) -> list[Budget]:
        return [self._known[key] for key in self._coverage.covering(pod)]

    def objection(self, victims: Iterable[str]) -> Cause | None:
        if not self._known:
            return None
        coverings = [self._coverage.covering(self._view.pods[key]) for key in sorted(victims)]
        return self.fewer_than(len(coverings), coverings)

    def fewer_than(
        self, victims: int, coverings: Collection[tuple[str, ...]], *, spent_only: bool = False
    ) -> Cause | None:
        """Given each pod's budgets, name one if they let fewer than this many of the pods go together."""
        most, culprit = len(coverings), None
        for budgets, count in Counter(filter(None, coverings)).items():
            left = self._left(budgets[0]) if len(budgets) == 1 else 0
            if count > left and not (spent_only and left):
                most, culprit = most - count + left, culprit or budgets
        return self._cause(culprit, frozenset().union(*coverings)) if culprit and most < victims else None

    def booking(self, victims: Iterable[str]) -> tuple[dict[str, int], tuple[Ceiling, ...]]:
        """Return what a hold adds to the budgets' counters, and the ceilings that rivals must share."""
        amounts, ceilings = {}, []
        for key, count in sorted(self._charges(victims).items()):
            counter = _counter(key)
            amounts[counter] = count
            # A hold keeps its charge after the budget's status has it too, so the limit is relative.
            limit = self._view.shared(counter, Plane.NEXT) + self._left(key)
            ceilings.append(Ceiling(counter=counter, limit=limit, next_only=True))
        return amounts, tuple(ceilings)

    def _left(self, budget: str) -> int:
        return max(0, self._known[budget].allowed - self._planned[budget])

    def _charges(self, victims: Iterable[str]) -> Counter[str]:
        pods = (self._view.pods[key] for key in victims) if self._known else ()
        return Counter(budget for pod in pods for budget in self._coverage.covering(pod))

    def _cause(self, named: tuple[str, ...], involved: frozenset[str]) -> Cause:
        if (named, involved) not in self._causes:
            first, *others = (self._known[key] for key in named)
            # The Eviction API refuses a pod under several, whatever they allow.
            text = (
                f"node(s) had a pod under two PodDisruptionBudgets ({first.path} and {others[0].path})"
                if others
                else f"node(s) had pods protected by PodDisruptionBudget {first.path}"
            )
            # Only one budget is named, but any other that gives way may be the cure.
            wakes = {Budget.kind(), *map(_counter, self._planned)}
            wakes.update(signal for key in involved for signal in _escapes(self._known[key]))
            self._causes[named, involved] = Cause(text, wakes=tuple(sorted(wakes)))
        return self._causes[named, involved]


def _escapes(budget: Budget) -> Iterator[str]:
    """Name the signals that a pod touches when it gets out from under a budget that stays as it is."""
    if budget.waives_unready:
        yield unready_signal(budget.namespace)
    if budget.selector and (labels := budget.selector.requirements):
        yield from anchors(PodSet(labels=labels, namespaces=(budget.namespace,)))


def _counter(budget: str) -> str:
    return f"disruptions/{budget}"
