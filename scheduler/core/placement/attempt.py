"""One attempt to find a seat for one pod."""

from collections.abc import Iterator, Sequence

import msgspec
import numpy as np

from scheduler.core.constraints import CONSTRAINTS
from scheduler.core.constraints.base import Situation
from scheduler.core.constraints.resource_claims import ResourceClaims
from scheduler.core.fit.assignments import CardSearch
from scheduler.core.fit.cards import card_limits, fit_cause, grants_fit
from scheduler.core.fit.dra.as_cards import as_cards
from scheduler.core.fit.filters import fixed_cause, room_causes
from scheduler.core.fit.screen import screen
from scheduler.core.gangs.remarks import remarks_for
from scheduler.core.placement.seats import new_seat
from scheduler.core.plan import Plan
from scheduler.core.reasons import Cause, crowded_cards
from scheduler.core.scoring.cache import UNFIT, Ranking, first_alike, tie_keys
from scheduler.core.scoring.devices import device_preference
from scheduler.core.scoring.least_waste.cost import card_cost
from scheduler.core.scoring.plugin_waits import PluginWaits
from scheduler.core.scoring.policies import NODE_POLICIES
from scheduler.core.view import counters
from scheduler.core.view.columns import Ints, Mask, allocatable
from scheduler.core.view.node import NodeState, Plane
from scheduler.core.view.signals import seats_signal
from schemas.dra.allocation import ClaimUse
from schemas.gangs.membership import membership
from schemas.ledger import Ceiling
from schemas.node import node_signal
from schemas.seat import Seat, Stage, plugin_grants

_NOT_ALL_TRIED = crowded_cards(
    "node(s) may have room, but there were too many ways to share their cards among the containers to try all"
)


class Attempt:
    def __init__(self, situation: Situation) -> None:
        self.situation = situation
        self.view, self.pod, self.request = situation.view, situation.pod, situation.request
        self.plane = situation.plane
        self._stage = Stage.HELD if self.plane is Plane.NEXT else Stage.RESERVED
        self._cards = CardSearch(self.request, self.plane)
        self._is_bounded = len(self.request.devices) > 1
        self.constraints = [rule for kind in CONSTRAINTS if (rule := kind.of(situation))]
        self._passed_over = ""  # Why `best_seat` did not take the node policy's first choice.
        self._is_contested = False  # Its choice rests on how many pods wait for the node's plugin.
        self._claims: ResourceClaims | None = None
        if self.pod.claims or self.request.claims:
            self._claims = next(rule for rule in self.constraints if isinstance(rule, ResourceClaims))
        self._ranked = first_alike(self.view, self.request)
        self._scored = as_cards(self.view, self._ranked)

    def with_own_steps(self) -> "Attempt":
        """Return the same attempt, whose searches for cards and devices use up none of this one's steps."""
        return Attempt(self.situation) if self._is_bounded or self._claims else self

    def veto(self) -> Cause | None:
        return next(filter(None, (rule.veto() for rule in self.constraints)), None)

    def blocks(self) -> Iterator[tuple[Cause, Mask]]:
        for rule in self.constraints:
            yield from rule.blocks()

    def best_seat(self) -> Seat | None:
        """Return a seat on the best of all nodes that can take the pod."""
        if self.veto():
            return None
        ranking = self.view.cached((self._ranked, self.plane), Ranking)
        keys = ranking.keys(self.view, self._ranked, self.plane) | tie_keys(
            self.view, self._scored, self.situation.lane
        )
        for _, blocked in self.blocks():
            keys[blocked] = UNFIT
        # Where the search can run out of steps, what it spends them on must not depend on the cache.
        if self._is_bounded:
            keys[~screen(self.view, self.request, self.plane)] = UNFIT
        penalties = self._penalties(keys)
        tiers = [] if penalties is None else [penalties]
        seat = self._first_fit(ranking, keys, tiers)
        waits = PluginWaits.of(self.view, self.request) if self.plane is Plane.BOTH else None
        if seat is None or waits is None:
            return seat
        best = self.view.nodes[seat.node]
        if waits.is_too_long(best):
            seat = self._first_fit(ranking, keys, [*tiers, waits.overlong]) or seat
        self._passed_over = "" if seat.node == best.name else waits.in_words(best)
        self._is_contested = waits.is_contested(self.view.nodes[seat.node])
        return seat

    def _first_fit(self, ranking: Ranking, keys: Ints, tiers: Sequence[Ints]) -> Seat | None:
        """Try the nodes by each of the tiers in turn, and then by their keys."""
        while keys[row := _best_row(keys, tiers)] < UNFIT:
            state = self.view.rows[row]
            assert state
            outcome = self._fit(state)
            if isinstance(outcome, Seat):
                return outcome
            keys[row] = UNFIT
            if outcome is None and not self._is_bounded:
                ranking.rule_out(row)
        return None

    def seat_on(self, state: NodeState) -> Seat | Cause:
        """Judge one node exactly, by every rule."""
        assert state.node
        if cause := fixed_cause(state, state.node, self.request, self.view.policy):
            return cause
        if outcome := self._fit(state):
            return outcome
        causes = room_causes(self.view, state, state.node, self.request, self.plane)
        return next(causes, None) or fit_cause(state, self.request, self.plane)

    def seat_on_node(self, name: str) -> Seat | None:
        state = self.view.nodes.get(name)
        seat = self.seat_on(state) if state and state.node else None
        return seat if isinstance(seat, Seat) else None

    def seat_on_cards(self, state: NodeState, hold: Seat) -> Seat | None:
        """Return a seat on the hold's very cards, if they still fit. The node must have passed `seat_on`."""
        seat = new_seat(self.pod, self._stage, state.name, plugin_grants(hold.grants), self.view.vendors)
        if not grants_fit(state, self.request, self.plane, seat.grants, seat.amounts):
            return None
        if self._claims:
            held = {result.device_id for use in hold.claims for result in use.allocation.results}
            uses = self._claims.allocate(state, lambda candidate: 0 if candidate.device.id in held else 1)
            if isinstance(uses, Cause):
                return None
            seat = self._claims.added_to(seat, uses)
        return None if any(rule.refuses(state, seat) for rule in self.constraints) else seat

    def plan(self, seat: Seat) -> Plan:
        """Return the plan for a seat that this attempt found. Call it before the seat is in the view."""
        view, pod, request = self.view, self.pod, self.request
        state = view.nodes[seat.node]
        assert state.node
        for rule in self.constraints:
            seat = rule.complete(seat)
        seat = msgspec.structs.replace(seat, at=self.situation.now, why=self._why(state, seat))
        if seat.stage is Stage.RESERVED:
            # A reservation ends only with a newer fact, so no two orders share an epoch and a version.
            seat = msgspec.structs.replace(seat, order=f"{view.epoch}.{pod.version}", version=pod.version)
            seat = self._claims.ordered(seat) if self._claims else seat
        limits = {
            name: allocatable(view, state.node, name)
            for name in request.resources
            if name in state.node.allocatable
        }
        limits |= {name: seat.amounts.get(name, 0) for name in request.vacancies}
        limits |= card_limits(state, request, seat.grants, seat.amounts)
        ceilings = [
            Ceiling(
                counter=counters.in_ledger(seat.node, name), limit=limit, next_only=self.plane is Plane.NEXT
            )
            for name, limit in sorted(limits.items())
        ]
        guards = [node_signal(seat.node)]
        # A gang has too many nodes for that: on a busy cluster, one of them would always have changed.
        if self._is_contested and not membership(pod):
            guards.append(seats_signal(seat.node))
        for rule in self.constraints:
            ceilings += rule.ceilings(seat)
            guards += rule.guards(seat)
        return Plan(seats={pod.key: seat}, ceilings=tuple(ceilings), guards=tuple(guards))

    def _fit(self, state: NodeState) -> Seat | Cause | None:
        """Return a seat, or a constraint's refusal, or None if the node itself lacks the room."""
        assert state.node
        if any(room_causes(self.view, state, state.node, self.request, self.plane)):
            return None
        refusal, uses = None, list[ClaimUse]()
        if self._claims:
            allocated = self._claims.allocate(
                state, device_preference(self.view, self._scored, state, self.plane)
            )
            if isinstance(allocated, Cause):
                return allocated
            uses = allocated
        for grants in self._cards.assignments(state, card_cost(self.view, self.request, state)):
            seat = new_seat(self.pod, self._stage, state.name, grants, self.view.vendors)
            seat = self._claims.added_to(seat, uses) if self._claims else seat
            cause = next(filter(None, (rule.refuses(state, seat) for rule in self.constraints)), None)
            if cause is None:
                return seat
            refusal = refusal or cause
        return refusal or (_NOT_ALL_TRIED if self._cards.gave_up else None)

    def _penalties(self, keys: Ints) -> Ints | None:
        rules = [rule for rule in self.constraints if rule.has_preferences]
        if not rules:
            return None
        candidates = keys < UNFIT
        if any(rule.scales_penalties for rule in rules):
            # Then the candidates must not depend on what the cache remembers.
            candidates = screen(self.view, self.request, self.plane)
        for _, blocked in self.blocks():
            candidates &= ~blocked
        total: Ints = np.sum([rule.penalties(candidates) for rule in rules], axis=0)
        return total

    def _why(self, state: NodeState, seat: Seat) -> str:
        reason = NODE_POLICIES[self.request.node_policy].explain(self.view, self._scored, state)
        why = f"{state.name}: {reason}."
        if any(rule.has_preferences for rule in self.constraints):
            why += " It chose among the nodes that best meet affinity, spread and taint preferences."
        if self._passed_over:
            why += f" {self._passed_over}"
        if self.situation.lane.of > 1:
            why += f" {self.situation.lane.of} workers had dealt out the nodes in a burst."
        if seat.grants:
            cards = ", ".join(dict.fromkeys(grant.card for grant in seat.grants))
            policy = self.request.card_policy.name
            why += f" {cards}: first by card policy {policy} among the cards that fit."
        return " ".join((why, *remarks_for(self.view, self.pod)))


def _best_row(keys: Ints, tiers: Sequence[Ints]) -> int:
    for tier in tiers:
        ranked = np.where(keys < UNFIT, tier, UNFIT)
        keys = np.where(ranked == ranked.min(), keys, UNFIT)
    return int(keys.argmin())
