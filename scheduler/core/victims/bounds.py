"""The least harm that a preemption could do on each node, for all nodes at once.

A bound is never above the harm of a set that works, so nodes are searched in the order of their bounds,
and only until one's victims do no more harm than the next bound.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from scheduler.core.victims.candidates import LATEST, Candidate, Harm
from scheduler.core.victims.lacks import Need, any_lack
from scheduler.core.victims.pdb import Coverage
from scheduler.core.victims.policy import Eligible
from scheduler.core.victims.stacks import Array, Stacks, stacks
from scheduler.core.view import columns
from scheduler.core.view.columns import Ints, Mask
from scheduler.core.view.view import View

_NEVER = 2**48  # More victims or weight than any real set has, and safe to add up.
# Most searches end with the second row, so at first only a few rows at the front are sorted.
_FRONT, _FRONTS_BEFORE_SORTING = 8, 2


class Counted(NamedTuple):
    """Which candidates a bound may count on."""

    tier: Eligible
    now: float
    spent_budgets: Mask | None = None
    gangs: bool = True

    def mask(self, pods: Stacks) -> Mask:
        admitted: Mask = self.tier.covered(pods) & (self.tier.since_of(pods) <= int(self.now))
        if self.spent_budgets is not None:
            admitted &= ~self.spent_budgets.take(pods.budget, mode="clip")
        return admitted if self.gangs else admitted & (pods.in_gang == 0)

    def admits(self, pod: Candidate, coverage: Coverage) -> bool:
        """Say the same of one pod."""
        if self.spent_budgets is not None and self.spent_budgets[coverage.number_of(pod.budgets)]:
            return False
        is_due = self.tier.covers(pod) and self.tier.since(pod) <= int(self.now)
        return is_due and (self.gangs or not pod.in_gang)


class _Supply:
    """What the pods that may be evicted could free of one need."""

    def __init__(self, view: View, need: Need, counted: Counted) -> None:
        self._count, self._top_weight = need.count_by_row, counted.tier.top_weight
        self._pods = stacks(view, need.layout, self._top_weight)
        self._eligible = counted.mask(self._pods)
        self._counters = [
            (amounts * self._eligible, deficit)
            for amounts, deficit in zip(self._pods.amounts, need.deficits, strict=True)
            if deficit.max() > 0
        ]
        self._spare = [sizes.sum(axis=0, dtype=sizes.dtype) - deficit for sizes, deficit in self._counters]
        self._curable = need.usable.copy()
        for spare in self._spare:
            self._curable &= spare >= 0

    def possible(self) -> Mask:
        enough: Mask = self._curable.sum(axis=0) >= self._count
        return enough

    @cached_property
    def _largest(self) -> list[Array]:
        return [sizes.max(axis=0) for sizes, _ in self._counters]

    @cached_property
    def _fewest(self) -> Ints:
        """A part needs this many of its largest pod, and each pod without which the rest is too little."""
        fewest, needed = np.zeros(self._curable.shape, np.int32), np.zeros(self._eligible.shape, bool)
        for (sizes, deficit), spare, largest in zip(self._counters, self._spare, self._largest, strict=True):
            fewest = np.maximum(
                fewest, np.ceil(deficit / np.maximum(largest, 1)).clip(0, len(sizes)).astype(np.int32)
            )
            needed |= sizes > spare
        return np.asarray(np.maximum(fewest, needed.sum(axis=0, dtype=np.int16)), np.int64)

    def victims(self) -> Ints:
        return self._cheapest(self._fewest)

    def total_weight(self) -> Ints:
        weight = self._pods.weight
        return self._cheapest(
            (weight * (np.arange(len(weight))[:, None, None] < self._fewest)).sum(axis=0, dtype=np.int64)
        )

    def latest_start(self, victims: Ints) -> Ints:
        """Bound the start of the oldest victim of the top weight, in a set of this many."""
        useful = self._eligible.copy()
        for (sizes, deficit), largest in zip(self._counters, self._largest, strict=True):
            useful &= sizes >= deficit - (victims - 1).astype(sizes.dtype) * largest
        lacking = [deficit for _, deficit in self._counters]
        start = np.full(self._curable.shape, LATEST, np.uint32)
        for depth, (weight, own) in enumerate(zip(self._pods.weight, self._pods.start, strict=True)):
            taken = useful[depth] & any_lack(lacking)
            np.copyto(start, own, where=taken & (weight == self._top_weight))
            lacking = [
                lack - sizes[depth] * taken for lack, (sizes, _) in zip(lacking, self._counters, strict=True)
            ]
        start *= self._curable & ~any_lack(lacking)
        if self._count.max() == 1:
            return np.asarray(start.max(axis=0))
        return self._nth(np.sort(start, axis=0)[::-1])

    def _cheapest(self, costs: Ints) -> Ints:
        """Add up the cheapest parts. A pod on several of them is paid for in shares."""
        count, costs = self._count, np.where(self._curable, costs, _NEVER)
        if count.max() == 1:
            return np.asarray(costs.min(axis=0))
        shares = costs / np.clip((self._pods.span * self._eligible).max(axis=0), 1, count)
        return self._nth(np.ceil(np.sort(shares, axis=0).cumsum(axis=0) - 0.01).astype(np.int64))

    def _nth(self, by_part: Array) -> Ints:
        count = np.minimum(self._count, len(by_part))
        return np.asarray(by_part[count - 1, np.arange(len(count))])


class LeastHarms(NamedTuple):
    """The bound of each row, where it is `possible`."""

    possible: Mask
    total_weight: Ints
    victims: Ints
    youth: Ints

    def in_order(self, view: View, top_weight: int, among: Mask) -> Iterator[tuple[Harm, int]]:
        """Yield each possible row with its bound, the least first and then by name."""
        left, names = self.possible & among, columns.name_order(view)
        for _ in range(_FRONTS_BEFORE_SORTING):
            rows = left.nonzero()[0]
            if len(rows) <= _FRONT:
                break
            for measure in (self.total_weight, self.victims):
                values = measure[rows]
                rows = rows[values == values.min()]
            if len(rows) > _FRONT:
                rows = rows[(self.youth[rows] << 20 | names[rows]).argpartition(_FRONT)[:_FRONT]]
            yield from self._sorted(rows, names, top_weight)
            left[rows] = False
        yield from self._sorted(left.nonzero()[0], names, top_weight)

    def _sorted(self, rows: Ints, names: Ints, top_weight: int) -> Iterator[tuple[Harm, int]]:
        total, victims, youth = self.total_weight, self.victims, self.youth
        for row in rows[np.lexsort((names[rows], youth[rows], victims[rows], total[rows]))].tolist():
            yield Harm(top_weight, int(total[row]), int(victims[row]), int(youth[row])), row


class Bounds:
    """For sets of counted victims, one of which has the top weight. No row's bound depends on another row."""

    def __init__(self, view: View, needs: Sequence[Need], rows: Mask, counted: Counted) -> None:
        self._top_weight = counted.tier.top_weight
        self._supplies = [_Supply(view, need, counted) for need in needs]
        self.possible = rows.copy()
        for supply in self._supplies:
            self.possible &= supply.possible()

    def least_harms(self, lowest_weight: int) -> LeastHarms:
        supplies = self._supplies if self.possible.any() else ()
        victims = np.ones(len(self.possible), np.int64)
        for supply in supplies:
            victims = np.maximum(victims, supply.victims() * self.possible)
        total, start = self._top_weight + (victims - 1) * lowest_weight, np.full(len(victims), LATEST)
        for supply in supplies:
            start = np.minimum(start, supply.latest_start(victims))
            if self._top_weight > lowest_weight:
                total = np.maximum(total, supply.total_weight())
        return LeastHarms(self.possible, total, victims, -start)
