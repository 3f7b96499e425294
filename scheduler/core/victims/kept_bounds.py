"""Bounds that last from one search to the next. Between two members of a gang, one node changes."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from scheduler.core.victims.bounds import Bounds, Counted, LeastHarms, Need
from scheduler.core.victims.index import VictimIndex
from scheduler.core.view.columns import Ints, Mask
from scheduler.core.view.view import View

_MOST_KEPT = 32


class _Kept(NamedTuple):
    needs: Sequence[Need]
    stamps: Ints
    harms: LeastHarms


def least_harms(view: View, needs: Sequence[Need], counted: Counted, lowest_weight: int) -> LeastHarms:
    """Work out only the rows whose candidates or needs differ from the last time that this was asked."""
    kept = view.cached("kept bounds", dict[Hashable, _Kept])
    stamps = view.index(VictimIndex).stamps().copy()
    key = (*(need.stacks.key for need in needs), len(stamps), lowest_weight, _identity(counted))
    earlier = kept.pop(key, None)
    rows = np.flatnonzero(_differing_rows(earlier, needs, stamps)) if earlier else stamps[:0]
    if earlier is None or 2 * len(rows) > len(stamps):
        harms = Bounds(needs, np.ones(len(stamps), bool), counted).least_harms(lowest_weight)
    elif len(rows):
        harms = LeastHarms._make([array.copy() for array in earlier.harms])
        bounds = Bounds([need.of_rows(rows) for need in needs], np.ones(len(rows), bool), counted)
        for array, values in zip(harms, bounds.least_harms(lowest_weight), strict=True):
            array[rows] = values
    else:
        harms = earlier.harms
    if len(kept) == _MOST_KEPT:
        del kept[next(iter(kept))]
    kept[key] = _Kept(needs, stamps, harms)
    return harms


def _identity(counted: Counted) -> Hashable:
    masks = (counted.tier.runtimes, counted.spent_budgets)
    contents = [None if mask is None else mask.tobytes() for mask in masks]
    return counted.tier.top_weight, int(counted.now), counted.gangs, *contents


def _differing_rows(earlier: _Kept, needs: Sequence[Need], stamps: Ints) -> Mask:
    differs: Mask = earlier.stamps != stamps
    for old, new in zip(earlier.needs, needs, strict=True):
        if old.usable.shape != new.usable.shape:
            return np.ones(len(stamps), bool)
        differs |= old.count != new.count
        for before, after in zip((old.usable, *old.deficits), (new.usable, *new.deficits), strict=True):
            differs |= (before != after).any(axis=0)
    return differs
