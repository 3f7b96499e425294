"""Decides which nodes are searched and in what order, and says afterwards why none would do."""

from collections.abc import Collection, Iterator
from functools import cached_property

import numpy as np

from scheduler.core.fit.filters import fixed_causes
from scheduler.core.reasons import Cause, Obstacles
from scheduler.core.victims.bounds import Admission, Bounds, Need, counter_stacks, needs_of
from scheduler.core.victims.candidates import LATEST, Candidate, Harm
from scheduler.core.victims.index import VictimIndex
from scheduler.core.victims.node_search import Choice, NodeSearch
from scheduler.core.view import counters
from scheduler.core.view.columns import Mask
from scheduler.core.view.node import NodeState
from schemas.evictions import read_eviction_note

# Where the bounds cannot see what is in the way, every node looks promising. So in each pass only this many
# are searched, and only so many more once there is a set. Both shrink when the decision's trials are spent.
MOST_NODES, MOST_RIVALS, _FEW = 256, 64, 8

_INCURABLE = Cause("node(s) failed in a way that no eviction cures")
_TOO_FULL = Cause("node(s) would be too full even without the pods that may be evicted")
_NO_VICTIMS = Cause("node(s) had no pod that may be evicted")
_UNSEARCHED = Cause("node(s) were not searched, as more promising ones had failed")


class VictimSearch:
    def __init__(self, search: NodeSearch) -> None:
        self._search, self._attempt, self._allowed = search, search.attempt, search.allowed
        self._view, self._now = search.allowed.view, search.allowed.now
        self._index = self._view.index(VictimIndex)
        self._hopeless: dict[int, Cause] = {}
        self._vetoed = False

    def curable_rows(self) -> Mask:
        """Return the rows on which the pod fails, if at all, only in ways that eviction could cure."""
        return self._needs[1].copy()

    def may_need_nobody(self) -> bool:
        rows = self.curable_rows()
        for need in self._needs[0]:
            rows &= need.is_met()
        return bool(rows.any())

    def least_harm(self, nodes: Collection[str] | None = None) -> Choice | None:
        """Search by rising priority: the first that has a set at all has the least harmful one."""
        rows, best = self.curable_rows(), None
        if nodes is not None:
            rows &= np.isin(np.arange(len(rows)), [self._view.nodes[name].row for name in nodes])
        for weight in self._search.weights if rows.any() else ():
            self._allowed.top_weight, self._hopeless = weight, {}
            floor = self._search.floor()
            self._vetoed = isinstance(floor, Cause)
            if not isinstance(floor, Cause):
                for some, gangs in self._passes(rows):
                    best = self._improve(best, some, floor, gangs=gangs)
            if best:
                break
        return best

    def obstacles(self) -> Obstacles:
        """Call it after `least_harm` found nothing among all nodes."""
        view, obstacles = self._view, Obstacles()
        if not self._search.weights:
            return obstacles
        top, pods = self._search.weights[-1], counter_stacks(view, counters.PODS)
        later = pods.since[(pods.weight <= top) & (pods.since > self._now)]
        for since in (later.min(), later.max()) if len(later) else ():
            obstacles.wake_at(self._allowed.alarm_for(int(since)))
        rows, codes = self.curable_rows(), fixed_causes(view, self._attempt.request)[0]
        incurable = (codes >= 0) & ~rows
        # A full node is explained by its lack of room, so only here do these causes bring their signals.
        for cause, barred in self._attempt.blocks():
            if not cause.evictable:
                named = barred & incurable & (codes == 0)
                obstacles.count(cause, int(named.sum()))
                incurable &= ~named
        obstacles.count(_INCURABLE, int(incurable.sum()))
        if self._vetoed:
            obstacles.reason = "evicting every pod that may be evicted would not change that"
        for row, cause in self._held_back(rows):
            obstacles.count(cause)
            rows[row] = False
        some = rows & (pods.weight <= top).any(axis=(0, 1))
        obstacles.count(_TOO_FULL, int(some.sum()))
        obstacles.count(_NO_VICTIMS, int((rows & ~some).sum()))
        return obstacles

    @cached_property
    def _blocked(self) -> tuple[Mask, Mask]:
        """Return the rows that constraints block until some pods are gone, and those they block for good."""
        curably, for_good = np.zeros((2, len(self._view.rows)), bool)
        if (veto := self._attempt.veto()) and not veto.evictable:
            for_good[:] = True
        for cause, rows in self._attempt.blocks():
            (curably if cause.evictable else for_good)[rows] = True
        return curably, for_good

    @cached_property
    def _needs(self) -> tuple[list[Need], Mask]:
        admitted = fixed_causes(self._view, self._attempt.request)[0] == 0
        return needs_of(self._view, self._attempt.request, admitted & ~self._blocked[1])

    def _passes(self, rows: Mask) -> Iterator[tuple[Mask, bool]]:
        """The bounds miss what a gang drags along and what a constraint blocks, so those go last."""
        blocked = rows & self._blocked[0]
        if any(need.stacks.in_gang.any() for need in self._needs[0]):
            yield rows & ~blocked, False
        yield rows & ~blocked, True
        if blocked.any():
            yield blocked, True

    def _bounds(self, rows: Mask, *, gangs: bool = True) -> Bounds:
        admission = Admission(self._allowed.top_weight, self._now, self._allowed.budgets.spent, gangs)
        return Bounds(self._needs[0], rows, admission)

    def _improve(self, best: Choice | None, rows: Mask, floor: Harm, *, gangs: bool) -> Choice | None:
        searched = rivals = 0
        for bound, row in self._bounds(rows, gangs=gangs).in_order(self._view, self._search.weights[0]):
            state = self._state(row)
            if best and ((best.harm, best.node) < (bound, state.name) or best.harm <= floor):
                break
            if rivals >= MOST_RIVALS or searched >= (_FEW if self._search.budget.spent else MOST_NODES):
                break
            at_least = bound.victims if gangs else 1
            if short := self._short_budget(state, at_least):
                self._hopeless[row] = short
                continue
            searched, rivals = searched + 1, rivals + bool(best)
            if isinstance(found := self._search.on(state, at_least), Choice):
                best = min(best, found) if best else found
            else:
                self._hopeless[row] = found
        return best

    def _short_budget(self, state: NodeState, victims: int) -> Cause | None:
        """A quick count, for clusters in which every pod has a budget."""
        if victims < 2:
            return None
        return self._allowed.budgets.fewer_than(victims, [pod.budgets for pod in self._light(state)])

    def _held_back(self, rows: Mask) -> Iterator[tuple[int, Cause]]:
        """Yield the rows on which the lower pods would leave enough room, and what stands in the way."""
        in_time, budgets = self._bounds(rows).possible, self._allowed.budgets
        for row in np.flatnonzero(
            Bounds(self._needs[0], rows, Admission(self._allowed.top_weight, LATEST)).possible
        ).tolist():
            if in_time[row]:
                yield row, self._hopeless.get(row, _UNSEARCHED)
            else:
                pods = self._light(self._state(row))
                spent = budgets.fewer_than(len(pods), [pod.budgets for pod in pods], spent_only=True)
                yield row, spent or self._not_yet(pods)

    def _not_yet(self, pods: Collection[Candidate]) -> Cause:
        for pod in (self._view.pods[each.key] for each in pods if each.since > self._now):
            if (note := read_eviction_note(pod)) and note.until > self._now:
                return Cause(f"node(s) had a pod whose eviction was refused ({pod.path}: {note.refusal})")
        seconds = self._view.policy.preemption_min_runtime_seconds
        return Cause(
            f"node(s) had pods that have not {f'run for {seconds} s' if seconds else 'been bound'} yet"
        )

    def _light(self, state: NodeState) -> list[Candidate]:
        return [each for each in self._index.candidates(state) if each.weight <= self._allowed.top_weight]

    def _state(self, row: int) -> NodeState:
        state = self._view.rows[row]
        assert state
        return state
