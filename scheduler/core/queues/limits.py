"""How much more a queue may take: its limits and its ancestors', and what is kept for others."""

from collections.abc import Mapping
from typing import NamedTuple

from scheduler.core.queues.accounts import Accounts
from scheduler.core.queues.members import Member
from scheduler.core.queues.tree import Bound, Cap, QueueNode
from scheduler.core.queues.wording import resource_name, show
from scheduler.core.view.node import Plane


class Room(NamedTuple):
    """One cap, as it stands for one request."""

    cap: Cap
    size: int
    used: int
    kept: int  # For others: their guarantees, and the minResources of groups that run.
    asked: int

    @property
    def suffices(self) -> bool:
        return self.used + self.kept + self.asked <= self.size

    def describe(self, leaf: QueueNode, ahead: int = 0) -> str:
        """Follows "The pod". `ahead` is what the pods that go before it ask for."""
        queue, resource, bound = self.cap.queue, self.cap.resource, self.cap.bound
        amounts = {"held": self.used, "kept for others": self.kept, "ahead of it": ahead, "asked": self.asked}
        figures = ", ".join(
            f"{word} {show(resource, n)}" for word, n in amounts.items() if n or word == "held"
        )
        name, size = resource_name(resource), show(resource, self.size)
        owner = f"queue {queue.name}" + ("" if queue is leaf else f", above {leaf.name}")
        if bound is Bound.CLUSTER:
            return f"would take what other queues are guaranteed ({name}: {figures}, of {size})"
        if bound is Bound.QUOTA:
            return f"is not preemptible, and exceeds the quota of {owner} ({name}: {figures}, quota {size})"
        return f"exceeds the limit of {owner} ({name}: {figures}, limit {size})"


def rooms_for(accounts: Accounts, member: Member, amounts: Mapping[str, int], plane: Plane) -> list[Room]:
    """Hold a pod's charge against each cap that bears on it."""
    leaf, group, rooms = member.queue, member.group, []
    assert leaf
    own_promise = accounts.kept_for(group) if group else {}
    to_start = (accounts.needed_to_start(group) if group else None) or {}
    for cap in member.caps:
        queue, resource, bound, account, _ = cap
        asked = amounts.get(resource, 0) + (to_start.get(resource, 0) if bound is Bound.LIMIT else 0)
        if not asked:
            continue
        balance = accounts.balance(queue)
        used = balance.used(account, plane)
        if bound is Bound.QUOTA:
            rooms.append(Room(cap, queue.quota(resource), used, 0, asked))
            continue
        kept = _guaranteed_to_others(accounts, leaf, cap, asked) if resource in queue.guaranteed else 0
        if bound is Bound.LIMIT:
            kept += balance.promised.get(resource, 0) - own_promise.get(resource, 0)
            rooms.append(Room(cap, queue.limit(resource), used, kept, asked))
        elif kept:
            rooms.append(Room(cap, accounts.total(resource), balance.held.get(resource, 0), kept, asked))
    return rooms


def _guaranteed_to_others(accounts: Accounts, leaf: QueueNode, cap: Cap, asked: int) -> int:
    """Return what stays idle below the cap's queue after the request, unless that is within a guarantee."""
    resource, spent = cap.resource, 0  # What the request takes out of the guarantees on its way up.
    for queue in leaf.path[: leaf.path.index(cap.queue)]:
        balance = accounts.balance(queue)
        unused = queue.terms_for(resource).guarantee - balance.held.get(resource, 0) - asked
        spent = balance.idle(resource) - max(unused, balance.idle_below.get(resource, 0) - spent)
    return 0 if spent >= asked else accounts.balance(cap.queue).idle_below.get(resource, 0) - spent
