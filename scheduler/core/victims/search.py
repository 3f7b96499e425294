"""Decides which nodes are searched and in what order, and says afterwards why none would do."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from scheduler.core.constraints.base import Situation
from scheduler.core.fit.filters import fixed_causes
from scheduler.core.gangs.precedence import precedence_of
from scheduler.core.placement.attempt import Attempt
from scheduler.core.plan import Draft
from scheduler.core.reasons import NO_WAIT, Cause, Wait, earliest, list_causes
from scheduler.core.victims.allowed import AllowedVictims
from scheduler.core.victims.bounds import Bounds, Counted
from scheduler.core.victims.candidates import LATEST, Candidate, Harm
from scheduler.core.victims.index import VictimIndex
from scheduler.core.victims.kept_bounds import KeptLacks, least_harms
from scheduler.core.victims.lacks import lacks_of
from scheduler.core.victims.node_search import Choice, NodeSearch
from scheduler.core.victims.policy import Eligible, VictimPolicy
from scheduler.core.victims.stacks import CardLayout, CounterLayout, has_gangs, stacks
from scheduler.core.view import counters, signals
from scheduler.core.view.columns import Mask
from scheduler.core.view.node import NodeState, Plane
from schemas.evictions import read_eviction_note

# Where the bounds cannot see what is in the way, every node looks promising. So in each pass only this many
# are searched, and only so many more once there is a set. Both shrink when the decision's budget is spent.
MOST_NODES, MOST_RIVALS, _FEW = 256, 64, 8

_INCURABLE = Cause("node(s) failed in a way that no eviction cures")
_TOO_FULL = Cause("node(s) would be too full even without the pods that may be evicted")
_NO_VICTIMS = Cause("node(s) had no pod that may be evicted")
_VETOED = "evicting every pod that may be evicted would not change that"
_MOST_CAUSES = 4
_UNSEARCHED = Cause("node(s) were not searched, as more promising ones had failed")


class _Blocked(NamedTuple):
    """The rows that constraints rule out."""

    curably: Mask  # Until some pods are gone.
    for_good: Mask


def cannot_help(why: str, subject: str = VictimPolicy.subject) -> Wait:
    return Wait.saying(f"{subject} cannot help: {why}." if why else "")


class VictimSearch:
    def __init__(self, draft: Draft, situation: Situation, policy: VictimPolicy) -> None:
        self._view, self._now = draft.view, situation.now
        self.attempt = Attempt(replace(situation, plane=Plane.NEXT))
        self.allowed = AllowedVictims(self._view, self._now, policy)
        self._tiers, self._worth_searching = policy.tiers(), policy.nodes
        self._subject = policy.subject
        self._nodes, self._index = NodeSearch(draft, self.attempt), self._view.index(VictimIndex)
        self._hopeless: dict[int, Cause] = {}
        self._vetoed = False

    def curable_rows(self) -> Mask:
        """Return the rows on which the pod fails, if at all, only in ways that eviction could cure."""
        return self._lacks().large_enough & ~self._blocked.for_good

    def may_need_nobody(self) -> bool:
        return bool((self._lacks().needs_nobody & ~self._blocked.for_good).any())

    def least_harm(self, nodes: Collection[str] | None = None) -> Choice | None:
        """Search tier by tier: the first that has a set at all has the least harmful one."""
        rows, best = self.curable_rows(), None
        nodes = self._worth_searching if nodes is None else nodes
        if nodes is not None:
            rows &= np.isin(np.arange(len(rows)), [self._view.nodes[name].row for name in nodes])
        for tier in self._tiers if rows.any() else ():
            allowed, self._hopeless = self.allowed.in_tier(tier), {}
            floor = self._nodes.floor(allowed)
            self._vetoed = isinstance(floor, Cause)
            if not isinstance(floor, Cause):
                for some, gangs in self._passes(tier, rows):
                    best = self._improve(best, allowed, some, floor, gangs=gangs)
            if best:
                break
        return best

    def by_fewest_victims(self, rows: Mask) -> Iterator[tuple[int, NodeState]]:
        """Yield the nodes on which the widest tier might make room, each with the fewest victims it needs."""
        tier = self._tiers[-1]
        for bound, row in self._by_bound(tier, self.curable_rows() & rows, tier.top_weight):
            yield bound.victims, self._state(row)

    def within(self, state: NodeState) -> frozenset[str] | None:
        """Return the victims that a node needs, all of them on that node and of the lowest tier."""
        if self.attempt.seat_on_node(state.name):
            return frozenset()
        for tier in self._tiers:
            allowed = self.allowed.in_tier(tier._replace(node=state.name))
            found = self._nodes.among(state, allowed, allowed.meet(self._index.candidates(state)), 1)
            if isinstance(found, Choice):
                return found.victims
        return None

    def obstacles(self) -> Wait:
        """Say why `least_harm` found nothing among all nodes."""
        causes: Counter[Cause] = Counter()
        widest = self._tiers[-1]
        pods = stacks(self._view, CounterLayout(counters.PODS), widest.top_weight)
        rows, codes = self.curable_rows(), fixed_causes(self._view, self.attempt.request).codes
        incurable = (codes >= 0) & ~rows
        # A full node is explained by its lack of room, so only here do these causes bring their signals.
        for cause, barred in self.attempt.blocks():
            if not cause.evictable:
                named = barred & incurable & (codes == 0)
                causes[cause] += int(named.sum())
                incurable &= ~named
        causes[_INCURABLE] += int(incurable.sum())
        for row, cause in self._held_back(widest, rows):
            causes[cause] += 1
            rows[row] = False
        has_victims = rows & widest.covered(pods).any(axis=(0, 1))
        causes[_TOO_FULL] += int(has_victims.sum())
        causes[_NO_VICTIMS] += int((rows & ~has_victims).sum())

        by_text: Counter[str] = Counter()
        for cause, count in (+causes).items():
            by_text[cause.text] += count
        ready = widest.since_of(pods)
        later = ready[widest.covered(pods) & (ready > self._now)]
        alarms = (
            [self.allowed.alarm_for(int(since)) for since in (later.min(), later.max())] if len(later) else []
        )
        why = _VETOED if self._vetoed else list_causes(by_text, _MOST_CAUSES)
        return cannot_help(why, self._subject).plus(Wait.for_cures(+causes), Wait(alarm=earliest(*alarms)))

    def unnamed_lack_of_room(self) -> Wait:
        """A pod over its quota is told only that. If eviction could cure it, the pod waits for room too."""
        veto = self.attempt.veto()
        lacks_room = veto and veto.evictable and not self._vetoed
        return Wait(wakes=frozenset({signals.ROOM})) if lacks_room else NO_WAIT

    @cached_property
    def _blocked(self) -> _Blocked:
        curably, for_good = np.zeros((2, len(self._view.rows)), bool)
        if (veto := self.attempt.veto()) and not veto.evictable:
            for_good[:] = True
        for cause, rows in self.attempt.blocks():
            (curably if cause.evictable else for_good)[rows] = True
        return _Blocked(curably, for_good)

    def _lacks(self) -> KeptLacks:
        return KeptLacks.of(self._view, self.attempt.request)

    def _passes(self, tier: Eligible, rows: Mask) -> Iterator[tuple[Mask, bool]]:
        """The bounds miss what a gang drags along and what a constraint blocks, so those go last."""
        blocked = rows & self._blocked.curably
        if self._may_meet_gangs(tier.top_weight):
            yield rows & ~blocked, False
        yield rows & ~blocked, True
        if blocked.any():
            yield blocked, True

    def _may_meet_gangs(self, top_weight: int) -> bool:
        """Say whether a gang's member has any of what the pod lacks."""
        view, request = self._view, self.attempt.request
        if not self._index.has_gangs(top_weight):
            return False
        if any(has_gangs(view, CardLayout(vendor.name), top_weight) for vendor in request.vendors):
            return True
        admitted = fixed_causes(view, request).codes == 0
        needs = lacks_of(view, request, admitted & ~self._blocked.for_good).needs
        return any(has_gangs(view, need.layout, top_weight) for need in needs)

    def _counted(self, tier: Eligible, *, gangs: bool = True) -> Counted:
        return Counted(tier, self._now, self.allowed.budgets.spent, gangs)

    def _by_bound(
        self, tier: Eligible, rows: Mask, lowest_weight: int, *, gangs: bool = True
    ) -> Iterator[tuple[Harm, int]]:
        harms = least_harms(self._lacks(), self._counted(tier, gangs=gangs), lowest_weight)
        return harms.in_order(self._view, tier.top_weight, rows)

    def _improve(
        self, best: Choice | None, allowed: AllowedVictims, rows: Mask, floor: Harm, *, gangs: bool
    ) -> Choice | None:
        searched = rivals = 0
        for bound, row in self._by_bound(allowed.tier, rows, self._tiers[0].top_weight, gangs=gangs):
            state = self._state(row)
            if best and ((best.harm, best.node) < (bound, state.name) or best.harm <= floor):
                break
            if rivals >= MOST_RIVALS or searched >= (_FEW if self._nodes.budget.spent else MOST_NODES):
                break
            at_least = bound.victims if gangs else 1
            if short := self._short_budget(allowed.tier, state, at_least):
                self._hopeless[row] = short
                continue
            searched += 1
            if best:
                rivals += 1
            found = self._nodes.on(state, allowed, at_least)
            if isinstance(found, Choice):
                best = min(best, found) if best else found
            else:
                self._hopeless[row] = found
        return best

    def _short_budget(self, tier: Eligible, state: NodeState, victims: int) -> Cause | None:
        """A quick count, for clusters in which every pod has a budget."""
        if victims < 2:
            return None
        return self.allowed.budgets.fewer_than(victims, [pod.budgets for pod in self._light(tier, state)])

    def _held_back(self, tier: Eligible, rows: Mask) -> Iterator[tuple[int, Cause]]:
        """Yield the rows on which the lower pods would leave enough room, and what stands in the way."""
        needs, budgets = self._lacks().everywhere().needs, self.allowed.budgets
        in_time = Bounds(self._view, needs, rows, self._counted(tier)).possible
        at_last = Bounds(self._view, needs, rows, Counted(tier, LATEST)).possible
        for row in np.flatnonzero(at_last).tolist():
            if in_time[row]:
                yield row, self._hopeless.get(row, _UNSEARCHED)
            else:
                pods = self._light(tier, self._state(row))
                spent = budgets.fewer_than(len(pods), [pod.budgets for pod in pods], spent_only=True)
                yield row, spent or self._not_yet(tier, pods)

    def _not_yet(self, tier: Eligible, pods: Collection[Candidate]) -> Cause:
        for pod in (self._view.pods[each.key] for each in pods if each.since > self._now):
            note = read_eviction_note(pod)
            if note and note.until > self._now:
                return Cause(f"node(s) had a pod whose eviction was refused ({pod.path}: {note.refusal})")
        young = (
            precedence_of(self._view, self._view.pods[each.key]) for each in pods if each.since > self._now
        )
        seconds = max(
            [
                self._view.policy.preemption_min_runtime_seconds,
                *(each.min_runtime for each in young),
                *map(tier.runtime, pods),
            ]
        )
        return Cause(
            f"node(s) had pods that have not {f'run for {seconds} s' if seconds else 'been bound'} yet"
        )

    def _light(self, tier: Eligible, state: NodeState) -> list[Candidate]:
        return [each for each in self._index.candidates(state, tier.top_weight) if tier.covers(each)]

    def _state(self, row: int) -> NodeState:
        state = self._view.rows[row]
        assert state
        return state
