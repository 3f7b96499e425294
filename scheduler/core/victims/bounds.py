"""The least harm that a preemption could do on each node, for all nodes at once.

A bound is never above the harm of a set that works, so nodes are searched in the order of their bounds,
and only until one's victims do no more harm than the next bound.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from scheduler.core.fit.arithmetic import deficits as card_deficits
from scheduler.core.fit.dra.supply import HOPELESS, supplies
from scheduler.core.fit.screen import card_misfits, most_shares
from scheduler.core.victims.candidates import LATEST, Harm
from scheduler.core.victims.index import Array, Layout, Stacks, stacks
from scheduler.core.victims.policy import Eligible
from scheduler.core.view import columns, counters
from scheduler.core.view.columns import Ints, Mask
from scheduler.core.view.node import Load, Plane
from scheduler.core.view.request import DeviceRequest, PodRequest
from scheduler.core.view.view import View

_NEVER = 2**48  # More victims or weight than any real set has, and safe to add up.
_ROWS_BEFORE_SORTING = 3  # Most searches end with the second.


@dataclass(frozen=True)
class Need:
    """`count` of a node's parts must each be rid of their deficits. Arrays are indexed by part and row.

    Only the stacks may change afterwards: the next search compares its need with this one.
    """

    stacks: Stacks
    deficits: Sequence[Array]
    usable: Mask
    count: Ints  # By row.

    def of_rows(self, rows: Ints) -> "Need":
        deficits = [deficit.take(rows, axis=1) for deficit in self.deficits]
        return Need(self.stacks.of_rows(rows), deficits, self.usable.take(rows, axis=1), self.count[rows])

    def is_met(self) -> Mask:
        met: Mask = (self.usable & ~_any_lack(self.deficits)).sum(axis=0) >= self.count
        return met


class Lacks(NamedTuple):
    needs: list[Need]  # What the pod lacks on any of the rows.
    large_enough: Mask  # The rows that would take it if they were empty.


def needs_of(view: View, request: PodRequest, rows: Mask) -> Lacks:
    needs, large = [], rows.copy()
    for counter, amount in request.of_node():
        deficit = columns.usage(view, counter, Plane.NEXT).copy()
        if amount is not None:
            spare = columns.allocatables(view, counter) - amount
            large &= spare >= 0
            deficit = deficit - spare
        if (deficit[large] > 0).any():
            needs.append(
                Need(
                    counter_stacks(view, counter), [deficit[None]], large[None], np.ones(len(rows), np.int64)
                )
            )
    for ask in request.devices:
        need = _card_need(view, request, ask)
        needs.append(need)
        large &= need.usable.sum(axis=0) >= need.count
    if request.claims:
        to_free = supplies(view, request.claims, Plane.NEXT).to_free
        large &= to_free < HOPELESS
        if to_free[large].any():
            devices = counter_stacks(view, counters.DEVICES)
            needs.append(Need(devices, [to_free[None].copy()], large[None], np.ones(len(rows), np.int64)))
    return Lacks(needs, large)


def counter_stacks(view: View, counter: str) -> Stacks:
    return stacks(view, counter, Layout(lambda _: [(counter,)], 1, 1, np.int64))


def card_layout(view: View, vendor: str) -> Layout:
    return Layout(lambda s: [card.counters for card in s.cards(vendor)], view.most_cards, 3, np.int32)


def pooled_rows(view: View, vendor: str) -> Ints:
    return columns.column(
        view, ("pools", vendor), view.node_changes, lambda s, _: any(c.anonymous for c in s.cards(vendor))
    )


class _CardLacks:
    """What the cards lack for the last request that was asked about. Only rows that changed are redone."""

    def __init__(self) -> None:
        self.request: PodRequest | None = None
        self.clock = 0
        self.deficits: Array = np.zeros((0, 0, 0))  # By counter, card and row.
        self.usable: Mask = np.zeros((0, 0), bool)
        self.count: Ints = np.zeros(0, np.int64)


def _card_need(view: View, request: PodRequest, ask: DeviceRequest) -> Need:
    vendor, layout = ask.vendor.name, card_layout(view, ask.vendor.name)
    kept, shape = (
        view.cached(("card lacks", vendor, ask.container), _CardLacks),
        (layout.width, len(view.rows)),
    )
    is_same = kept.request is request and kept.usable.shape == shape
    changed = view.any_changes.since(kept.clock) if is_same else None
    kept.request, kept.clock = request, view.any_changes.clock
    if changed is None:
        kept.deficits, kept.usable, kept.count = _card_lacks(view, request, ask, slice(None))
    elif changed:
        rows = np.fromiter(changed, np.int64, len(changed))
        # Earlier needs keep their arrays.
        kept.deficits, kept.usable, kept.count = kept.deficits.copy(), kept.usable.copy(), kept.count.copy()
        kept.deficits[..., rows], kept.usable[:, rows], kept.count[rows] = _card_lacks(
            view, request, ask, rows
        )
    return Need(stacks(view, ("cards", vendor), layout), list(kept.deficits), kept.usable, kept.count)


def _card_lacks(
    view: View, request: PodRequest, ask: DeviceRequest, rows: Ints | slice
) -> tuple[Array, Mask, Ints]:
    """Return the deficits, the usable cards and the count of a `Need`."""
    vendor = ask.vendor.name
    load = Load(*np.ascontiguousarray(columns.loads(view, vendor, Plane.NEXT)[rows].T))
    deficits: Sequence[Ints] = card_deficits(load, ask.share, unused_only=request.card_policy.unused_only)
    usable: Mask = np.ascontiguousarray(card_misfits(view, ask)[rows].T == 0)
    for deficit, used in zip(deficits, (load.used_memory_mib, load.used_cores, load.used_slots), strict=True):
        usable &= deficit <= used
    layout = card_layout(view, vendor)
    # In a pool a pod is not known to be on any one card, and the count resource says what is lacking.
    pools = pooled_rows(view, vendor)[rows]
    if pools.any():
        deficits = tuple(deficit * (1 - pools) for deficit in deficits)
    numbers = np.arange(len(view.rows))[rows]
    each = np.maximum(1, most_shares(view, ask, numbers, np.ones((len(numbers), 1), bool)))
    return np.clip(deficits, 0, layout.largest).astype(layout.dtype), usable, -(-ask.share.count // each)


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


class _Supply:
    """What the pods that may be evicted could free of one need."""

    def __init__(self, need: Need, counted: Counted) -> None:
        self._need, self._top_weight, self._eligible = (
            need,
            counted.tier.top_weight,
            counted.mask(need.stacks),
        )
        self._counters = [
            (amounts * self._eligible, deficit)
            for amounts, deficit in zip(need.stacks.amounts, need.deficits, strict=True)
            if deficit.max() > 0
        ]
        self._spare = [sizes.sum(axis=0, dtype=sizes.dtype) - deficit for sizes, deficit in self._counters]
        self._curable = need.usable.copy()
        for spare in self._spare:
            self._curable &= spare >= 0

    def possible(self) -> Mask:
        enough: Mask = self._curable.sum(axis=0) >= self._need.count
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
        weight = self._need.stacks.weight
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
        for depth, (weight, own) in enumerate(
            zip(self._need.stacks.weight, self._need.stacks.start, strict=True)
        ):
            taken = useful[depth] & _any_lack(lacking)
            np.copyto(start, own, where=taken & (weight == self._top_weight))
            lacking = [
                lack - sizes[depth] * taken for lack, (sizes, _) in zip(lacking, self._counters, strict=True)
            ]
        start *= self._curable & ~_any_lack(lacking)
        if self._need.count.max() == 1:
            return np.asarray(start.max(axis=0))
        return self._nth(np.sort(start, axis=0)[::-1])

    def _cheapest(self, costs: Ints) -> Ints:
        """Add up the cheapest parts. A pod on several of them is paid for in shares."""
        count, costs = self._need.count, np.where(self._curable, costs, _NEVER)
        if count.max() == 1:
            return np.asarray(costs.min(axis=0))
        shares = costs / np.clip((self._need.stacks.span * self._eligible).max(axis=0), 1, count)
        return self._nth(np.ceil(np.sort(shares, axis=0).cumsum(axis=0) - 0.01).astype(np.int64))

    def _nth(self, by_part: Array) -> Ints:
        count = np.minimum(self._need.count, len(by_part))
        return np.asarray(by_part[count - 1, np.arange(len(count))])


def _any_lack(lacking: Sequence[Array]) -> Mask:
    lacks: Mask = np.logical_or.reduce([lack > 0 for lack in lacking])
    return lacks


class LeastHarms(NamedTuple):
    """The bound of each row, where it is `possible`."""

    possible: Mask
    total_weight: Ints
    victims: Ints
    start: Ints

    def in_order(self, view: View, top_weight: int, among: Mask) -> Iterator[tuple[Harm, int]]:
        """Yield each possible row with its bound, the least first and then by name."""
        left, total = self.possible & among, self.total_weight
        measures = (total, self.victims, -self.start, columns.name_order(view))

        def bound(row: int) -> Harm:
            return Harm(top_weight, int(total[row]), int(self.victims[row]), -int(self.start[row]))

        for _ in range(_ROWS_BEFORE_SORTING):
            rows = np.flatnonzero(left)
            if not len(rows):
                return
            for measure in measures:
                values = measure[rows]
                rows = rows[values == values.min()]
            left[rows] = False
            yield bound(rows[0]), int(rows[0])
        rows = np.flatnonzero(left)
        for row in rows[np.lexsort([measure[rows] for measure in reversed(measures)])].tolist():
            yield bound(row), row


class Bounds:
    """For sets of counted victims, one of which has the top weight. No row's bound depends on another row."""

    def __init__(self, needs: Sequence[Need], rows: Mask, counted: Counted) -> None:
        self._top_weight = counted.tier.top_weight
        self._supplies = [_Supply(need, counted) for need in needs]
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
        return LeastHarms(self.possible, total, victims, start)
