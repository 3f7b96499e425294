"""The core's answers about the nodes that kube-scheduler names. Nothing here does I/O."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache

import msgspec
import numpy as np

from scheduler.core.actions.allocate import reserve
from scheduler.core.actions.holds import LiftedHolds
from scheduler.core.constraints.base import Situation
from scheduler.core.fit.screen import screen
from scheduler.core.gangs.placement_groups import requires_topology
from scheduler.core.pending import signature, standing_of
from scheduler.core.placement.attempt import Attempt
from scheduler.core.placement.explain import findings
from scheduler.core.plan import Draft, Plan
from scheduler.core.scoring.cache import UNFIT, Ranking
from scheduler.core.scoring.plugin_waits import PluginWaits
from scheduler.core.victims.policy import ByPriority
from scheduler.core.victims.search import VictimSearch
from scheduler.core.view.columns import Ints
from scheduler.core.view.node import NodeState, Plane
from scheduler.core.view.view import Index, View
from schemas.errors import InputError
from schemas.fact import Fact
from schemas.pod import Pod
from schemas.rules import Rules
from schemas.seat import Seat
from schemas.text import quoted

TOP_SCORE = 10
_REMEMBERED_SHAPES = 16
_UNKNOWN_NODE = "node(s) were not in Allot's ledger yet"


@dataclass
class Sorting:
    fitting: list[str] = field(default_factory=list)
    crowded: dict[str, str] = field(default_factory=dict)  # Eviction could cure these.
    hopeless: dict[str, str] = field(default_factory=dict)


class _Seats:
    """The seat that one shape found on each node, until that node changes."""

    def __init__(self) -> None:
        self._by_row: dict[int, Seat] = {}
        self._clock = 0

    def current(self, view: View) -> dict[int, Seat]:
        changed = view.any_changes.since(self._clock)
        for row in list(self._by_row) if changed is None else changed:
            self._by_row.pop(row, None)
        self._clock = view.any_changes.clock
        return self._by_row


class Judge:
    """Judges one pod, on a draft without the holds that it outranks, and with the nominees ahead of it."""

    def __init__(self, draft: Draft, pod: Pod, now: float) -> None:
        view = draft.view
        if pod.scheduler not in view.policy.extender_scheduler_name:
            raise InputError(
                f"pod {pod.path} has schedulerName {quoted(pod.scheduler)}. "
                "Give that to every role of Allot as --extender-scheduler-name"
            )
        self.draft, self.view, self.pod, self._now = draft, view, _our_part(pod), now
        self._lifted = LiftedHolds(draft, [], standing_of(pod, view.policy))
        for nominee in map(_our_part, view.index(Nominees).ahead_of(pod)):
            for state in self.states([nominee.nominated]):
                with suppress(InputError):
                    attempt = Attempt(Situation(view, nominee, view.request(nominee), now, Plane.NEXT))
                    if isinstance(hold := attempt.seat_on(state), Seat):
                        draft.seat(nominee.key, hold)

    def situation(self) -> Situation:
        """Raise InputError for a request that cannot be honoured as written."""
        if requires_topology(self.pod):
            raise InputError(
                "it requires a network topology, which an extender cannot keep. Set schedulerName to allot"
            )
        return Situation(self.view, self.pod, self.view.request(self.pod), self._now)

    def states(self, names: Sequence[str]) -> list[NodeState]:
        return [state for name in names if (state := self.view.nodes.get(name)) and state.node]

    def fitting(self, names: Sequence[str]) -> Iterator[str]:
        view, attempt, states = self.view, Attempt(self.situation()), self.states(names)
        if attempt.veto():
            return
        by_shape = view.cached("extender seats", lambda: lru_cache(_REMEMBERED_SHAPES)(lambda _: _Seats()))
        seats = by_shape(signature(self.pod)).current(view)
        for state, passes in zip(
            states, screen(view, attempt.request, Plane.BOTH, _rows(states)), strict=True
        ):
            seat = seats.get(state.row)
            if seat and not any(rule.refuses(state, seat) for rule in attempt.constraints):
                yield state.name
            elif passes and isinstance(outcome := attempt.seat_on(state), Seat):
                seats[state.row] = outcome
                yield state.name

    def sort(self, names: Sequence[str]) -> Sorting:
        try:
            sorting = Sorting(list(self.fitting(names)))
        except InputError as error:
            return Sorting(hopeless=dict.fromkeys(names, str(error)))
        fitting = set(sorting.fitting)
        if failed := [name for name in names if name not in fitting]:
            sorting.hopeless = dict.fromkeys(failed, _UNKNOWN_NODE)
            curable = VictimSearch(
                self.draft, self.situation(), ByPriority(self.view, self.pod, self.pod.priority)
            ).curable_rows()
            for state, text in self._refusals(self.states(failed)):
                del sorting.hopeless[state.name]
                (sorting.crowded if curable[state.row] else sorting.hopeless)[state.name] = text
        return sorting

    def scores(self, names: Sequence[str]) -> dict[str, int]:
        """Give the top score to the node policy's first choice alone, and spread the others by their rank."""
        view, request, states = self.view, self.situation().request, self.states(names)
        keys = view.cached((request, Plane.BOTH), Ranking).keys(view, request, Plane.BOTH)[_rows(states)]
        waits = PluginWaits.of(view, request)
        overlong = waits.overlong[_rows(states)] if waits else np.zeros_like(keys)
        pairs = np.column_stack((np.where(keys < UNFIT, overlong, UNFIT), keys))
        distinct, ranks = np.unique(pairs, axis=0, return_inverse=True)
        last = max(1, int(np.sum(distinct[:, 1] < UNFIT)) - 1)
        scores = (TOP_SCORE + ranks * (1 - TOP_SCORE) // last) * (keys < UNFIT)
        return dict.fromkeys(names, 0) | dict(zip((s.name for s in states), scores.tolist(), strict=True))

    def reserve(self, node: str) -> Plan:
        """Raise InputError if the node cannot take the pod."""
        attempt, states = Attempt(self.situation()), self.states([node])
        if not states:
            raise InputError(f"node {quoted(node)} is not in Allot's ledger")
        if not isinstance(seat := attempt.seat_on(states[0]), Seat):
            raise InputError(f"{node} cannot take the pod any more: {next(self._refusals(states))[1]}")
        why = f"{node}: chosen by {self.pod.scheduler}."
        plan = reserve(self.draft, attempt, seat)
        planned = plan.seats[self.pod.key]
        assert planned
        if cards := ", ".join(dict.fromkeys(grant.card for grant in seat.grants)):
            why += f" {cards}: first by card policy {attempt.request.card_policy.name}."
        plan += Plan(seats={self.pod.key: msgspec.structs.replace(planned, why=why)})
        return self._lifted.settle(plan)

    def _refusals(self, states: Sequence[NodeState]) -> Iterator[tuple[NodeState, str]]:
        attempt, texts = Attempt(self.situation()), {state.row: list[str]() for state in states}
        if veto := attempt.veto():
            return ((state, veto.text.rstrip(".")) for state in states)
        for cause, rows in findings(attempt, among=_rows(states)):
            for row in rows.tolist():
                texts[row].append(cause.text)
        return ((state, "; ".join(texts[state.row])) for state in states)


@contextmanager
def judging(view: View, pod: Pod, now: float) -> Iterator[Judge]:
    with Draft(view) as draft:
        yield Judge(draft, pod, now)


def _our_part(pod: Pod) -> Pod:
    """kube-scheduler sees to affinity, spread, volumes and claims, also those that Allot does not support."""
    return msgspec.structs.replace(pod, claims=(), rules=Rules(node=pod.rules.node))


def _rows(states: Sequence[NodeState]) -> Ints:
    return np.array([state.row for state in states], np.int64)


class Nominees(Index):
    """The waiting pods that kube-scheduler has nominated to a node."""

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self._pods: dict[str, Pod] = {}

    def fact_changed(self, old: Fact | None, new: Fact | None) -> None:
        if isinstance(old, Pod):
            self._pods.pop(old.key, None)
        if not isinstance(new, Pod) or new.node or new.deleted is not None:
            return
        if new.nominated and new.scheduler in self.view.policy.extender_scheduler_name:
            self._pods[new.key] = new

    def ahead_of(self, pod: Pod) -> list[Pod]:
        """Return those whose room the pod must leave alone, the highest first."""
        ahead = (each for key, each in self._pods.items() if key != pod.key and key not in self.view.seats)
        # Of two equal nominees one must give way, or room for one would stay empty.
        limit = _place(pod) if pod.nominated else (1 - pod.priority, "")
        return sorted((each for each in ahead if _place(each) < limit), key=_place)


def _place(pod: Pod) -> tuple[int, str]:
    return -pod.priority, pod.path
