"""What every pod that does not fit asks about the others. Most need no more, and no index of victims."""

from collections import Counter
from operator import attrgetter

from scheduler.core.gangs.precedence import PrecedenceChanges
from scheduler.core.view.view import Index, View
from schemas.fact import Fact
from schemas.pod import Pod
from schemas.seat import Seat, Stage


class VictimOverview(Index):
    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.precedences = PrecedenceChanges(view)
        self.terminating: set[str] = set()
        self._priorities: Counter[int] = Counter()

    @property
    def priorities(self) -> set[int]:
        """Return those that any pod has or may get from its workload, so a bound on the candidates'."""
        return self._priorities.keys() | self.precedences.priorities()

    def take_in(self) -> None:
        view, terminating = self.view, Stage.TERMINATING  # A member of an enum is slow to look up.
        self._priorities = Counter(map(attrgetter("priority"), view.pods.values()))
        self.terminating = {key for key, seat in view.seats.items() if seat.stage is terminating}
        self.precedences.take_in()

    def fact_changed(self, old: Fact | None, new: Fact | None) -> None:
        self.precedences.fact_changed(old, new)
        if isinstance(new, Pod):
            self._priorities[new.priority] += 1
        if isinstance(old, Pod):
            self._priorities[old.priority] -= 1
            if not self._priorities[old.priority]:
                del self._priorities[old.priority]

    def seat_changed(self, key: str, old: Seat | None, new: Seat | None) -> None:
        if new and new.stage is Stage.TERMINATING:
            self.terminating.add(key)
        else:
            self.terminating.discard(key)
