"""Seats several pods one after another in the draft, and sums their plans into one."""

from collections import Counter
from collections.abc import Callable, Hashable

from scheduler.core.actions.unit import fate_of
from scheduler.core.plan import Draft, Plan
from scheduler.core.view import counters
from schemas.ledger import Ceiling
from schemas.pod import Pod

# Finds a place for a pod, and leaves the plan for it in the draft.
Finder = Callable[[Pod], Plan | None]


class Trial:
    def __init__(self, draft: Draft, find: Finder, confine: Callable[[Pod], Pod]) -> None:
        self._draft, self._find, self._confine = draft, find, confine
        self._steps: list[tuple[int, Plan]] = []  # Each with the draft's checkpoint before it.
        self._hopeless: set[Hashable] = set()
        self.effort = 0

    def seat(self, key: str) -> bool:
        pod, before = self._draft.view.pods[key], self._draft.checkpoint()
        if self._hopeless and fate_of(self._draft.view, pod) in self._hopeless:
            return False
        self.effort += 1
        if plan := self._find(self._confine(pod)):
            self._steps.append((before, plan))
            return True
        self._hopeless.add(fate_of(self._draft.view, pod))
        return False

    def checkpoint(self) -> int:
        return len(self._steps)

    def rollback(self, checkpoint: int) -> None:
        if checkpoint < len(self._steps):
            self._draft.rollback(self._steps[checkpoint][0])
            del self._steps[checkpoint:]
            self._hopeless.clear()

    def plan(self) -> Plan:
        """A step's ceilings held when it was taken, so each is raised by what the later steps add."""
        later: Counter[str] = Counter()
        lowest: dict[tuple[str, bool], int] = {}
        for _, step in reversed(self._steps):
            for ceiling in step.ceilings:
                key, limit = (ceiling.counter, ceiling.next_only), ceiling.limit + later[ceiling.counter]
                lowest[key] = min(limit, lowest.get(key, limit))
            for seat in filter(None, step.seats.values()):
                later.update({counters.in_ledger(seat.node, name): n for name, n in seat.amounts.items()})
                later.update(seat.shared)
        return Plan(
            seats={key: seat for _, step in self._steps for key, seat in step.seats.items()},
            ceilings=tuple(
                Ceiling(counter=counter, limit=limit, next_only=next_only)
                for (counter, next_only), limit in lowest.items()
            ),
            guards=tuple(guard for _, step in self._steps for guard in step.guards),
        )
