"""What the PodDisruptionBudgets still allow, after the evictions that holds have planned."""

from collections import Counter
from collections.abc import Collection, Iterable
from functools import cached_property

import numpy as np

from scheduler.core.causes import Cause
from scheduler.core.columns import Mask
from scheduler.core.nodes import Plane
from scheduler.core.preemption.coverage import SEVERAL_BUDGETS, Coverage
from scheduler.core.preemption.victims import Candidate
from scheduler.core.view import View
from schemas.budget import Budget
from schemas.ledger import Ceiling
from schemas.pod import Pod
from schemas.seat import Stage


class Budgets:
    """Make it before any victim is taken out of the draft. Budgets and pods are named by their keys."""

    def __init__(self, view: View) -> None:
        self._view, self._known, self._coverage = view, view.facts(Budget), view.index(Coverage)
        planned = (key for key in view.preemptors if key in view.seats and key in view.pods)
        self._planned = self._charges(key for key in planned if view.seats[key].stage is Stage.BOUND)
        self._causes: dict[tuple[str, ...], Cause] = {}

    @cached_property
    def spent(self) -> Mask | None:
        """Say, by the numbers of `Coverage`, whose pods cannot be evicted at all."""
        if not self._known:
            return None
        spent = np.zeros(self._coverage.size, bool)
        spent[[SEVERAL_BUDGETS, *(n for key, n in self._coverage.numbers.items() if not self._left(key))]] = (
            True
        )
        return spent

    def covering(self, pod: Pod) -> list[Budget]:
        return [self._known[key] for key in self._coverage.covering(pod)]

    def objection(self, victims: Iterable[str]) -> Cause | None:
        ordered = sorted(victims) if self._known else []
        for key in ordered:
            if len(budgets := self._coverage.covering(self._view.pods[key])) > 1:
                return self._cause(budgets)
        broken = (key for key, count in self._charges(ordered).items() if count > self._left(key))
        return next((self._cause((key,)) for key in broken), None)

    def violations(self, victims: Iterable[str]) -> int:
        return sum(max(0, count - self._left(key)) for key, count in self._charges(victims).items())

    def fewer_than(
        self, victims: int, pods: Collection[Candidate], *, spent_only: bool = False
    ) -> Cause | None:
        """Name a budget, if they let fewer than this many of the pods go together."""
        most, culprit = len(pods), None
        for budgets, count in Counter([pod.budgets for pod in pods if pod.budgets]).items():
            left = self._left(budgets[0]) if len(budgets) == 1 else 0
            if count > left and not (spent_only and left):
                most, culprit = most - count + left, culprit or budgets
        return self._cause(culprit) if culprit and most < victims else None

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
        """Count the victims by budget, except those that a budget has counted itself."""
        pods = (self._view.pods[key] for key in victims) if self._known else ()
        covered = ((pod, budget) for pod in pods for budget in self.covering(pod))
        return Counter(budget.key for pod, budget in covered if pod.name not in budget.disrupted)

    def _cause(self, budgets: tuple[str, ...]) -> Cause:
        if budgets not in self._causes:
            first, *others = (self._known[key] for key in budgets)
            # The Eviction API refuses a pod under several, whatever they allow.
            text = (
                f"node(s) had a pod under two PodDisruptionBudgets ({first.path} and {others[0].path})"
                if others
                else f"node(s) had pods protected by PodDisruptionBudget {first.path}"
            )
            # Only one budget is named, but any other that gives way may be the cure.
            self._causes[budgets] = Cause(text, wakes=(Budget.kind(), *map(_counter, sorted(self._planned))))
        return self._causes[budgets]


def _counter(budget: str) -> str:
    return f"disruptions/{budget}"
