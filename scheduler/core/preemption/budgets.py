"""What the PodDisruptionBudgets still allow, after the evictions that holds have planned."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property

from scheduler.core.nodes import Plane
from scheduler.core.view import View
from schemas.budget import Budget
from schemas.ledger import Ceiling
from schemas.pod import Pod
from schemas.seat import Stage


class Budgets:
    """Make it before any victim is taken out of the draft."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._covering: dict[str, list[Budget]] = {}
        planned = (key for key in view.preemptors if key in view.seats and key in view.pods)
        self._planned = self.charges(key for key in planned if view.seats[key].stage is Stage.BOUND)

    @cached_property
    def _by_namespace(self) -> dict[str, list[Budget]]:
        budgets: dict[str, list[Budget]] = {}
        for budget in self._view.facts(Budget).values():
            budgets.setdefault(budget.namespace, []).append(budget)
        return budgets

    def covering(self, pod: Pod) -> list[Budget]:
        if pod.key not in self._covering:
            budgets = (each for each in self._by_namespace.get(pod.namespace, ()) if each.covers(pod.labels))
            self._covering[pod.key] = sorted(budgets, key=lambda budget: budget.name)
        return self._covering[pod.key]

    def left(self, budget: Budget) -> int:
        return max(0, budget.allowed - self._planned[budget.key])

    def charges(self, victims: Iterable[str]) -> Counter[str]:
        """Count the victims by the key of their budget, except those that it has counted itself."""
        pods = (self._view.pods[key] for key in victims) if self._view.facts(Budget) else ()
        return Counter(b.key for pod in pods for b in self.covering(pod) if pod.name not in b.disrupted)

    def broken_by(self, victims: Iterable[str]) -> list[Budget]:
        """Return a budget that forbids these evictions, or the several that cover one victim, or nothing."""
        ordered = sorted(victims)
        for key in ordered:
            if len(budgets := self.covering(self._view.pods[key])) > 1:
                return budgets  # The Eviction API refuses such a pod, whatever they allow.
        known = self._view.facts(Budget)
        return [known[key] for key, n in self.charges(ordered).items() if n > self.left(known[key])][:1]

    def most_victims(self, pods: Iterable[str]) -> int:
        """Return how many of these pods can go together, at best."""
        keys, known = list(pods), self._view.facts(Budget)
        return len(keys) - sum(max(0, n - self.left(known[key])) for key, n in self.charges(keys).items())

    def booking(self, victims: Iterable[str]) -> tuple[dict[str, int], tuple[Ceiling, ...]]:
        """Return what a hold adds to the budgets' counters, and the ceilings that rivals must share."""
        amounts, ceilings = {}, []
        for key, count in sorted(self.charges(victims).items()):
            counter = budget_counter(budget := self._view.facts(Budget)[key])
            amounts[counter] = count
            # A hold keeps its charge after the budget's status has it too, so the limit is relative.
            limit = self._view.shared(counter, Plane.NEXT) + self.left(budget)
            ceilings.append(Ceiling(counter=counter, limit=limit, next_only=True))
        return amounts, tuple(ceilings)


def budget_counter(budget: Budget) -> str:
    return f"disruptions/{budget.uid}"
