"""Holds each shortcut of the searches against the plain way, whenever a decision takes it."""

from collections import Counter

import numpy as np

from scheduler.core.actions import collect, distance
from scheduler.core.fit.filters import fixed_causes
from scheduler.core.placement.room_trial import room_trial
from scheduler.core.plan import Draft
from scheduler.core.scoring import plugin_waits
from scheduler.core.victims import kept_bounds, node_search, search
from scheduler.core.victims.bounds import Bounds
from scheduler.core.victims.candidates import CandidateReader
from scheduler.core.victims.index import VictimIndex
from scheduler.core.victims.lacks import lacks_of
from scheduler.core.victims.node_bound import least_harm, node_needs
from schemas.seat import Seat


def check_shortcuts(monkeypatch):
    """Return how often each has been checked."""
    checks, find_nearest = Counter(), distance.Nearest.node
    may_meet_gangs, catch_up = search.VictimSearch._may_meet_gangs, plugin_waits._Lines.catch_up

    def least_harms(lacks, counted, lowest_weight):
        checks["bounds"] += 1
        kept = kept_bounds.least_harms(lacks, counted, lowest_weight)
        _check_bounds(lacks, kept, counted, lowest_weight)
        return kept

    def gangs(self, top_weight):
        found = may_meet_gangs(self, top_weight)
        checks["gangs"] += found
        assert found == _has_gangs(self._view, self.attempt.request, ~self._blocked.for_good)
        return found

    def nearest(self, *args):
        checks["distances"] += 1
        found, view, request = find_nearest(self, *args), self._view, self._request
        fresh = distance._distances(view, request, np.arange(len(view.rows))).tolist()
        assert fresh == self._distances.tolist() == [distance._distance(view, request, s) for s in view.rows]
        return found

    def lines(self, view, speeds, limit):
        checks["lines"] += 1
        fresh = catch_up(plugin_waits._Lines(), view, speeds, limit)
        catch_up(self, view, speeds, limit)
        assert (self.waits.tolist(), self.overlong) == (fresh.waits.tolist(), fresh.overlong)
        return self

    def trial(attempt, state):
        quick = room_trial(attempt, state)
        checks[type(quick).__name__] += 1
        return quick and _CheckedTrial(quick, attempt, state)

    monkeypatch.setattr(search, "least_harms", least_harms)
    monkeypatch.setattr(search.VictimSearch, "_may_meet_gangs", gangs)
    monkeypatch.setattr(distance.Nearest, "node", nearest)
    monkeypatch.setattr(plugin_waits._Lines, "catch_up", lines)
    monkeypatch.setattr(collect, "room_trial", trial)
    monkeypatch.setattr(node_search, "room_trial", trial)
    return checks


def _check_bounds(lacks, kept, counted, lowest_weight):
    view, request, top = lacks.view, lacks.request, counted.tier.top_weight
    needs, large = lacks_of(view, request, fixed_causes(view, request).codes == 0)
    everywhere, one_by_one = large | True, []
    for row, state in enumerate(view.rows):
        if state:
            listed = view.index(VictimIndex).candidates(state, top)
            assert [p for p in listed if p.weight <= top or p.in_gang] == CandidateReader(view).among(
                state.seats, top
            )
        own = node_needs(view, request, row)
        assert lacks.large_enough[row] == large[row] == (own is not None)
        assert lacks.needs_nobody[row] == (own == [])
        if own is not None and (harm := least_harm(view, state, own, counted, lowest_weight)):
            one_by_one.append((harm, state.name, row))
    fresh = list(
        Bounds(view, needs, large, counted).least_harms(lowest_weight).in_order(view, top, everywhere)
    )
    assert fresh == list(kept.in_order(view, top, everywhere))
    assert fresh == [(harm, row) for harm, _, row in sorted(one_by_one)]


def _has_gangs(view, request, rows):
    needs = lacks_of(view, request, rows & (fixed_causes(view, request).codes == 0)).needs
    return any(
        pod.in_gang and pod.amounts.keys() & part
        for state in view.nodes.values()
        for pod in CandidateReader(view).among(state.seats)
        for need in needs
        for part in need.layout.parts(state)
    )


class _CheckedTrial:
    def __init__(self, quick, attempt, state):
        self._quick, self._attempt, self._state = quick, attempt, state

    def fits_without(self, keys):
        fits = self._quick.fits_without(keys)
        with Draft(self._attempt.view) as draft:
            draft.without().only(set(keys))
            assert fits == isinstance(self._attempt.seat_on(self._state), Seat)
        return fits
