"""Which queue goes next. No decision depends on it, so it may use floats and rough shares."""

from collections.abc import Collection, Mapping
from operator import is_
from typing import NamedTuple

from scheduler.core.queues.accounts import Accounts
from scheduler.core.queues.shares import shares_of
from scheduler.core.queues.tree import QueueNode
from schemas.resources import total


class _Key(NamedTuple):
    """Of siblings, the least goes first."""

    has_share: bool
    has_quota: bool
    priority: int  # Negated.
    fullness: float  # In the resource in which it is fullest.
    number: int  # The oldest has the lowest.


class _Siblings(NamedTuple):
    divisions: list[Mapping[QueueNode, int]]
    keys: dict[QueueNode, tuple[int, _Key]]  # Each with the count of changes that it is for.


class QueueOrder:
    def __init__(self, accounts: Accounts) -> None:
        self._accounts, self._shares = accounts, shares_of(accounts)
        self._siblings: dict[QueueNode, _Siblings] = {}

    def is_contended(self, leaf: QueueNode) -> bool:
        """Say whether the cluster, or a limit that the queue shares, is too small for all that is asked."""
        accounts = self._accounts
        for queue in leaf.path[1:]:
            balance = accounts.balance(queue)
            for name in balance.waiting.keys() & accounts.tree.resources:
                size = queue.limit(name) if queue.parent else accounts.total(name)
                if balance.demand(name) + balance.idle_below.get(name, 0) > size:
                    return True
        return False

    def first(self, leaves: Collection[QueueNode]) -> QueueNode:
        """Descend the tree, into the first of the children that have one of these below them."""
        depth, parent = 2, self._accounts.tree.root
        while len(leaves) > 1 and parent not in leaves:
            branches = {leaf.path[-depth] for leaf in leaves}
            parent = min(self._keys(parent, branches).items(), key=lambda item: item[1])[0]
            leaves = [leaf for leaf in leaves if leaf.path[-depth] is parent]
            depth += 1
        return parent if parent in leaves else next(iter(leaves))

    def lead(self, leaf: QueueNode, rivals: Collection[QueueNode], each: Mapping[str, int], most: int) -> int:
        """Return how many pods of this size the first queue may place before a rival passes it."""
        by_side: dict[QueueNode, set[QueueNode]] = {}
        for own, theirs in filter(None, map(leaf.parting_from, rivals)):
            by_side.setdefault(own, set()).add(theirs)
        for own, siblings in by_side.items():
            assert own.parent
            next_key = min(self._keys(own.parent, siblings).values())
            passed = (
                n for n in range(1, most) if self._key(own, {k: v * n for k, v in each.items()}) > next_key
            )
            most = next(passed, most)
        return most

    def _keys(self, parent: QueueNode, children: Collection[QueueNode]) -> dict[QueueNode, _Key]:
        names, balance = self._accounts.tree.resources, self._accounts.balance
        divisions = [self._shares.among_children(parent, name, roughly=True) for name in names]
        known = self._siblings.get(parent)
        if known is None or not all(map(is_, known.divisions, divisions)):
            known = self._siblings[parent] = _Siblings(divisions, {})
        keys = {}
        for child in children:
            changes, kept = balance(child).changes, known.keys.get(child)
            if kept is None or kept[0] != changes:
                kept = known.keys[child] = changes, self._key(child, {})
            keys[child] = kept[1]
        return keys

    def _key(self, queue: QueueNode, more: Mapping[str, int]) -> _Key:
        balance, of_cards = self._accounts.balance(queue), self._accounts.prices.of_cards
        held, wanted = total(balance.held, more), queue.judged_by(balance.waiting, of_cards)

        def has_all(sizes: Mapping[str, int]) -> bool:
            """Its pods need each of the other resources, but any one card model may do."""
            full = {name for name, size in sizes.items() if held.get(name, 0) >= size}
            models = {name for name in sizes if name in of_cards}
            return bool(full - models) or (bool(models) and models <= full)

        allowances = {
            name: self._shares.allowance(queue, name, roughly=True)
            for name in queue.judged_by(held, of_cards)
        }
        return _Key(
            has_share=not wanted
            or has_all({name: self._shares.of(queue, name, roughly=True) for name in wanted}),
            has_quota=not wanted or has_all({name: queue.quota(name) for name in wanted}),
            priority=-queue.fact.priority,
            fullness=max((held[name] / max(size, 1) for name, size in allowances.items()), default=0),
            number=queue.number,
        )


def order_of(accounts: Accounts) -> QueueOrder:
    return accounts.derived(QueueOrder)
