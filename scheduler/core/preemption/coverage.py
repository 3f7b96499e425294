"""Which PodDisruptionBudgets cover a pod."""

from scheduler.core.view import Index, View
from schemas.budget import Budget
from schemas.fact import Fact
from schemas.pod import Pod

NO_BUDGET, SEVERAL_BUDGETS = 0, 1  # The other numbers each stand for one.
_MOST_ANSWERS = 10_000


def alters_coverage(old: Fact | None, new: Fact | None) -> bool:
    """Most changes of a budget are of its status alone."""
    if isinstance(old, Budget) and isinstance(new, Budget):
        return (old.selector, old.problem) != (new.selector, new.problem)
    return isinstance(old or new, Budget)


class _Namespace:
    def __init__(self, budgets: list[Budget]) -> None:
        self.budgets = sorted(budgets, key=lambda budget: (budget.name, budget.uid))
        selectors = [budget.selector for budget in budgets if budget.selector]
        tested = {each.key for selector in selectors for each in selector.match_expressions}
        self._label_keys = sorted(tested.union(*(selector.match_labels for selector in selectors)))
        self._answers: dict[tuple[str | None, ...], tuple[str, ...]] = {}

    def covering(self, pod: Pod) -> tuple[str, ...]:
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
        """Return the budgets' keys, in the order of their names."""
        namespace = self._namespaces.get(pod.namespace)
        return namespace.covering(pod) if namespace else ()

    def number_of(self, budgets: tuple[str, ...]) -> int:
        return (
            NO_BUDGET if not budgets else self.numbers[budgets[0]] if len(budgets) == 1 else SEVERAL_BUDGETS
        )
