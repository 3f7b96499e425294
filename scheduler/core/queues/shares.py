"""Each queue's fair share: its part of its parent's, given what every queue wants now."""

from collections.abc import Mapping
from typing import NamedTuple

from scheduler.core.queues.accounts import Accounts
from scheduler.core.queues.division import Sibling, by_quota_and_weight, by_weight
from scheduler.core.queues.past_use import past_part, past_use_in
from scheduler.core.queues.tree import QueueNode, Rules
from schemas.queues.queue import CPU, MEMORY, ONE

# A rough share may lag by one change of demand for this many siblings, so its upkeep does not grow with them.
_SIBLINGS_PER_CHANGE = 16


class _Division(NamedTuple):
    amount: int
    demand_changes: int
    shares: Mapping[QueueNode, int]


class Shares:
    """Nothing is divided until it is asked for."""

    def __init__(self, accounts: Accounts) -> None:
        self.accounts = accounts
        self._divisions: dict[tuple[QueueNode, str], _Division] = {}
        self._past = past_use_in(accounts.view)

    def of(self, queue: QueueNode, resource: str, *, roughly: bool = False) -> int:
        """Only the order of the queues may go by rough shares: a decision must follow from the view."""
        if queue.parent is None:
            return 0 if queue.problem else self.accounts.total(resource)
        if queue.rules is Rules.CAPACITY and queue.parent.parent:
            return max(min(queue.quota(resource), queue.limit(resource)), queue.terms_for(resource).guarantee)
        return self.among_children(queue.parent, resource, roughly=roughly).get(queue, 0)

    def allowance(self, queue: QueueNode, resource: str, *, roughly: bool = False) -> int:
        """Return what it may hold without being above its share. Quota that it has no demand for counts."""
        share = self.of(queue, resource, roughly=roughly)
        return min(queue.limit(resource), max(queue.quota(resource), share))

    def among_children(
        self, parent: QueueNode, resource: str, *, roughly: bool = False
    ) -> Mapping[QueueNode, int]:
        """Return the same object for as long as nothing has changed."""
        if (past := past_use_in(self.accounts.view)) is not self._past:
            self._past, self._divisions = past, {}
        changes, known = self.accounts.balance(parent).demand_changes, self._divisions.get((parent, resource))
        amount = self.of(parent, resource, roughly=roughly)
        if known:
            lag = changes - known.demand_changes + (0 if amount == known.amount else 1)
            if lag <= (len(parent.children) // _SIBLINGS_PER_CHANGE if roughly else 0):
                return known.shares
        shares = self._divide(parent, resource, amount)
        if known and known.shares == shares:
            shares = known.shares
        self._divisions[parent, resource] = _Division(amount, changes, shares)
        return shares

    def _divide(self, parent: QueueNode, resource: str, amount: int) -> Mapping[QueueNode, int]:
        siblings: dict[QueueNode, Sibling] = {}
        for child in parent.children:
            demand = self.accounts.balance(child).demand(resource)
            if resource in child.guaranteed:
                demand += self._unasked(child, resource)
            if demand:
                siblings[child] = Sibling(
                    want=min(demand, child.limit(resource)),
                    quota=child.quota(resource),
                    weight=child.weight(resource),
                    priority=child.fact.priority,
                    past_use=past_part(self._past, child.id, resource),
                )
        if parent.rules is Rules.KAI:
            unit = 1 if resource in (CPU, MEMORY) else ONE
            shares = by_quota_and_weight(amount, list(siblings.values()), unit)
        else:
            shares = by_weight(amount, list(siblings.values()))
        return dict(zip(siblings, shares, strict=True))

    def _unasked(self, queue: QueueNode, resource: str) -> int:
        """Return the guarantees, its own and those below it, that are set aside although nobody asks."""
        below = (self._unasked(child, resource) for child in queue.children if resource in child.guaranteed)
        own = queue.terms_for(resource).guarantee - self.accounts.balance(queue).demand(resource)
        return max(own, sum(below))


def shares_of(accounts: Accounts) -> Shares:
    return accounts.derived(Shares)
