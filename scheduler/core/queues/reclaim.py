"""When a queue may take its share back, and from whom."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from fractions import Fraction
from typing import NamedTuple

from scheduler.core.queues.accounts import Accounts
from scheduler.core.queues.shares import shares_of
from scheduler.core.queues.tree import QueueNode, Rules
from schemas.queues.queue import GPU, UNLIMITED
from schemas.resources import Amounts, total


class Ground(IntEnum):
    """Why a queue must give way. The clearest comes first."""

    ABOVE_SHARE = auto()
    ABOVE_QUOTA = auto()  # And the claimant is within its own.


class Loss(NamedTuple):
    """Pods that leave together: one pod, or a gang."""

    queue: QueueNode
    amounts: Amounts
    times: int = 1  # How many such leave.


@dataclass(frozen=True)
class Standings:
    """What some queues hold and their shares, at one moment. A search for victims does not move them."""

    held: Mapping[QueueNode, Mapping[str, int]]
    shares: Mapping[QueueNode, Mapping[str, int]]
    of_cards: Container[str] = ()

    @classmethod
    def of(cls, accounts: Accounts, queues: Iterable[QueueNode]) -> "Standings":
        shares, held = shares_of(accounts), {each: dict(accounts.balance(each).held) for each in queues}
        wanted = {each: (*held[each], *accounts.balance(each).waiting) for each in held}
        fair = {
            each: {name: shares.of(each, name) for name in accounts.tree.resources if name in wanted[each]}
            for each in held
        }
        return cls(held, fair, accounts.prices.of_cards)

    def is_entitled(self, leaf: QueueNode, asked: Mapping[str, int]) -> bool:
        """Say whether the queue stays within its share. Under `capacity`, one resource is enough."""
        within = [
            self._held(leaf, name) + asked[name] <= self._share(leaf, name)
            for name in leaf.judged_by(asked, self.of_cards)
        ]
        return any(within) and (leaf.rules is Rules.CAPACITY or all(within))

    def ground(
        self, leaf: QueueNode, asked: Mapping[str, int], loss: Loss, lost: Mapping[str, int]
    ) -> Ground | None:
        """Say why the victims must go, if their side has `lost` that much already. They may overshoot."""
        sides = _sides(leaf, loss.queue)
        if sides is None:
            return None
        own, theirs = sides
        names = theirs.judged_by(loss.amounts, self.of_cards)
        held = {name: self._held(theirs, name) - lost.get(name, 0) for name in names}
        if leaf.rules is loss.queue.rules is Rules.CAPACITY:
            is_exposed = not names or any(held[name] > self._share(theirs, name) for name in names)
            has_common = not asked.keys().isdisjoint(loss.amounts)
            return (
                Ground.ABOVE_SHARE
                if is_exposed and has_common and self._is_no_swap(own, asked, theirs, lost)
                else None
            )
        if any(held[name] > self._allowance(theirs, name) for name in names):
            return Ground.ABOVE_SHARE
        assert own.parent
        is_within_quota = own.parent.rules is Rules.KAI and all(
            self._held(own, name) + asked[name] <= own.quota(name)
            for name in own.judged_by(asked, self.of_cards)
        )
        return (
            Ground.ABOVE_QUOTA if is_within_quota and any(held[n] > theirs.quota(n) for n in names) else None
        )

    def objection(self, leaf: QueueNode, asked: Mapping[str, int], losses: Sequence[Loss]) -> str:
        """Say why these may not all go for the claimant, if they may not. It follows "whose eviction"."""
        lost: dict[QueueNode, Amounts] = {}
        # The last may take its side below its share, so the largest goes last.
        for loss in sorted(losses, key=self._size):
            sides = _sides(leaf, loss.queue)
            if sides is None:
                return "would take from a queue that may not be reclaimed from"
            before_last = total(lost.get(sides[1], {}), _times(loss.amounts, loss.times - 1))
            if not self.ground(leaf, asked, loss, before_last):
                return "would take from a queue that is within its share"
            for queue in loss.queue.path[:-1]:
                lost[queue] = total(lost.get(queue, {}), _times(loss.amounts, loss.times))
        for queue, amounts in lost.items():
            if queue not in leaf.path and any(
                self._held(queue, name) - amounts[name] < queue.terms_for(name).guarantee
                for name in queue.guaranteed.intersection(amounts)
            ):
                return f"would take queue {queue.name} below its guarantee"
        for own, theirs in dict.fromkeys(filter(None, (_sides(leaf, loss.queue) for loss in losses))):
            if own is not leaf and self._ends_fuller(own, asked, theirs, lost):
                return f"would leave queue {own.name} further above its share than {theirs.name}"
        return ""

    def _ends_fuller(
        self, own: QueueNode, asked: Mapping[str, int], theirs: QueueNode, lost: Mapping[QueueNode, Amounts]
    ) -> bool:
        """The other side could then take the room back, and so on for ever."""
        for name in own.judged_by(total(asked, lost[theirs]), self.of_cards):
            own_after = self._held(own, name) + asked.get(name, 0) - lost.get(own, {}).get(name, 0)
            their_after = self._held(theirs, name) - lost[theirs].get(name, 0)
            own_share, their_share = self._share(own, name), self._share(theirs, name)
            if own_after > own_share and their_share and own_after * their_share >= their_after * own_share:
                return True
        return False

    def _is_no_swap(
        self, own: QueueNode, asked: Mapping[str, int], theirs: QueueNode, lost: Mapping[str, int]
    ) -> bool:
        """Two queues that are each below in one resource and above in another would take turns for ever."""
        after = self._fullness(own, {name: self._held(own, name) + n for name, n in asked.items()})
        before = {name: held - lost.get(name, 0) for name, held in self.held[theirs].items()}
        return after <= 1 or not theirs.resources or self._fullness(theirs, before) > after

    def _fullness(self, queue: QueueNode, held: Mapping[str, int]) -> Fraction:
        parts = (
            Fraction(held[name], self._share(queue, name))
            if self._share(queue, name)
            else Fraction(UNLIMITED)
            for name in queue.judged_by(held, self.of_cards)
        )
        return max(parts, default=Fraction(0))

    @staticmethod
    def _size(loss: Loss) -> tuple[int, list[tuple[str, int]], int]:
        return loss.amounts.get(GPU, 0), sorted(loss.amounts.items()), loss.queue.number

    def _held(self, queue: QueueNode, resource: str) -> int:
        return self.held[queue].get(resource, 0)

    def _share(self, queue: QueueNode, resource: str) -> int:
        return self.shares[queue].get(resource, 0)

    def _allowance(self, queue: QueueNode, resource: str) -> int:
        return min(queue.limit(resource), max(queue.quota(resource), self._share(queue, resource)))


def _times(amounts: Amounts, count: int) -> Amounts:
    return {name: amount * count for name, amount in amounts.items()}


def _sides(leaf: QueueNode, other: QueueNode) -> tuple[QueueNode, QueueNode] | None:
    """Return the two queues that are compared: where the paths part, but under `capacity` the leaves."""
    sides = leaf.parting_from(other)
    if sides is None or not all(
        each.fact.reclaimable for each in other.path[: other.path.index(sides[1]) + 1]
    ):
        return None
    return (leaf, other) if leaf.rules is other.rules is Rules.CAPACITY else sides


def min_runtime(leaf: QueueNode, other: QueueNode) -> int:
    """Return how long the other queue's pods run before this one reclaims them."""
    sides = leaf.parting_from(other)
    return sides[1].inherited("reclaim_min_runtime") if sides else 0


def is_entitled(accounts: Accounts, leaf: QueueNode, asked: Mapping[str, int]) -> bool:
    return Standings.of(accounts, [leaf]).is_entitled(leaf, asked)
