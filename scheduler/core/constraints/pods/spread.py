"""Topology spread constraints that say DoNotSchedule."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Self

import numpy as np

from scheduler.core.constraints.base import Blocks, RowRule, Situation
from scheduler.core.constraints.domains import Domains, nodes_where
from scheduler.core.constraints.pods.index import SelectorIndex, anchors, selects
from scheduler.core.fit.filters import affinity_cause, taint_cause
from scheduler.core.reasons import Cause
from scheduler.core.view.columns import Mask
from scheduler.core.view.view import View
from schemas.pod import Pod
from schemas.rules import NodeRules, Spread
from schemas.seat import Seat, Stage
from schemas.selectors import show_requirements

_TEXT = "node(s) didn't match pod topology spread constraints"


class TopologySpread(RowRule):
    @classmethod
    def of(cls, situation: Situation) -> Self | None:
        return cls(situation) if situation.pod.rules.spread else None

    @staticmethod
    def seat_signals(pod: Pod, seat: Seat) -> Iterable[str]:
        # A victim stops counting here once it is terminating. That moves no counter, so its signals differ.
        return ("terminating",) if seat.stage is Stage.TERMINATING else ()

    def judge(self) -> Blocks:
        view, rules = self.view, self.pod.rules
        for spread in rules.spread:
            missing = Domains.of(view, spread.topology_key).of_row == 0
            yield Cause(f"{_TEXT} (missing required label {spread.topology_key})"), missing
        labelled = labelled_rows(view, rules.spread)
        for spread in rules.spread:
            yield (
                _skew_cause(spread),
                self._too_skewed(spread, counted_rows(view, rules.node, spread, labelled)),
            )

    def guards(self, seat: Seat) -> Iterable[str]:
        return (signal for spread in self.pod.rules.spread for signal in anchors(spread.pods))

    def _too_skewed(self, spread: Spread, counted: Mask) -> Mask:
        view, domains = self.view, Domains.of(self.view, spread.topology_key)
        existing = domains.count(counted.nonzero()[0]) > 0
        enough = np.count_nonzero(existing) >= spread.min_domains
        allowance = spread.max_skew - (1 if selects(view, spread.pods, self.pod) else 0)
        full = np.zeros_like(existing)
        for rows in view.index(SelectorIndex).tally(spread.pods, terminating=False).planes(view, self.plane):
            counts = domains.count(rows[counted[rows]])
            full |= counts > allowance + (counts[existing].min() if enough else 0)
        return full[domains.of_row]


def labelled_rows(view: View, spreads: Sequence[Spread]) -> Mask:
    """Return the rows that have the labels of all the constraints."""
    labelled: Mask = np.logical_and.reduce([Domains.of(view, s.topology_key).of_row > 0 for s in spreads])
    return labelled


def counted_rows(view: View, rules: NodeRules, spread: Spread, labelled: Mask) -> Mask:
    """Return the rows that form domains, and whose pods count."""
    counted = labelled
    if spread.honors_affinity and (rules.selector or rules.affinity):
        counted = counted & ~nodes_where(view, ("unselected", rules), lambda n: affinity_cause(n, rules))
    if spread.honors_taints:
        key = ("untolerated", rules.tolerations)
        counted = counted & ~nodes_where(view, key, lambda node: taint_cause(node, rules))
    return counted


@lru_cache(maxsize=1024)
def _skew_cause(spread: Spread) -> Cause:
    limits = f"maxSkew {spread.max_skew}" + (
        f", minDomains {spread.min_domains}" if spread.min_domains > 1 else ""
    )
    text = f"{_TEXT} ({show_requirements(spread.pods.labels)} by {spread.topology_key}, {limits})"
    return Cause(text, evictable=True, wakes=anchors(spread.pods))
