"""The search for devices for all of a pod's claims on one node. It backtracks, so its work is bounded."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from scheduler.core.fit.dra.matching import Candidate, Selection
from scheduler.core.fit.dra.supply import supply_on
from scheduler.core.fit.dra.usage import DeviceUsage
from scheduler.core.reasons import Cause, crowded_cards
from scheduler.core.view.claim_request import ClaimRequest
from scheduler.core.view.node import NodeState, Plane
from scheduler.core.view.pools import PoolDevice
from scheduler.core.view.view import View
from schemas.dra.allocation import DEVICES_FREED, Allocation, Result
from schemas.dra.claims import MOST_RESULTS, Choice
from schemas.selectors import NodeSelector, NodeTerm, Requirement

# A step is one device that is tried for one request.
MOST_STEPS_ON_A_NODE = 20_000
MOST_STEPS_IN_VAIN = 100_000  # On all nodes. From then on, each gets only a few.
_FEW_STEPS = 200

_NOT_ALL_TRIED = crowded_cards(
    "node(s) may have devices for the claims, but there were too many ways to try all"
)

Preference = Callable[[Candidate], int]  # The lowest is tried first.


class _Pick(NamedTuple):
    claim: int  # Its position among the pod's.
    choice: Choice
    candidate: Candidate


class DeviceSearch:
    """Serves one attempt."""

    def __init__(self, view: View, claims: Sequence[ClaimRequest], plane: Plane) -> None:
        self._view, self._claims, self._plane = view, claims, plane
        self._steps_in_vain = 0

    def on(self, state: NodeState, preference: Preference | None = None) -> list[Allocation] | Cause:
        """Return an allocation for each claim: the first that works, in the order of the preference."""
        steps = MOST_STEPS_ON_A_NODE if self._steps_in_vain < MOST_STEPS_IN_VAIN else _FEW_STEPS
        search = _NodeSearch(self._view, state, self._claims, self._plane, preference, steps)
        # Or a request that cannot be served would be tried beside every way to serve the others.
        supply = supply_on(self._view, state, self._claims, self._plane) if len(search.requests) > 1 else None
        if not (supply and supply.shortage) and search.serve(0):
            return [
                _allocation(state.name, [p for p in search.picks if p.claim == n])
                for n in range(len(self._claims))
            ]
        self._steps_in_vain += steps - search.steps_left
        supply = supply or supply_on(self._view, state, self._claims, self._plane)
        if supply.shortage:
            return supply.shortage.cause(supply.has)
        return _NOT_ALL_TRIED if search.steps_left < 0 else self._unmet(search.spanning_in_use())

    def _unmet(self, spanning_counters: list[str]) -> Cause:
        names = ", ".join(f"claim {claim.name}" for claim in self._claims)
        rules = sorted({rule.attribute for claim in self._claims for rule in claim.spec.rules})
        together = f"meets the constraint on {', '.join(rules)}" if rules else "serves all requests at once"
        if not spanning_counters:
            return crowded_cards(f"node(s) had no set of free devices that {together} ({names})")
        cause = crowded_cards(f"node(s) found the devices that they share with others in use ({names})")
        return Cause(cause.text, evictable=True, wakes=(*cause.wakes, DEVICES_FREED, *spanning_counters))


class _NodeSearch:
    def __init__(
        self,
        view: View,
        state: NodeState,
        claims: Sequence[ClaimRequest],
        plane: Plane,
        preference: Preference | None,
        steps: int,
    ) -> None:
        self._view, self._state, self._claims, self._preference = view, state, claims, preference
        self._usage = DeviceUsage(view, state, plane)
        self._spanning: set[PoolDevice] = set()
        self.requests = [(n, choices) for n, claim in enumerate(claims) for choices in claim.spec.requests]
        self.picks: list[_Pick] = []
        self.steps_left = steps

    def serve(self, position: int) -> bool:
        """Pick devices for the requests from this one on, or leave all as it was."""
        if position == len(self.requests):
            return True
        assert self._state.node
        claim, choices = self.requests[position]
        room = MOST_RESULTS - len([pick for pick in self.picks if pick.claim == claim])
        for choice in choices:
            selected = Selection.of(self._view, choice).on(self._view, self._state.node)
            candidates = self._usage.matching(choice, selected.candidates)
            count = choice.count or len(candidates)
            if 0 < count <= room and not selected.error and (choice.count or not selected.incomplete):
                free = self._in_order(choice, candidates)
                if self._pick(position, choice, free, count):
                    return True
        return False

    def spanning_in_use(self) -> list[str]:
        """Name the counters, of pools that span nodes, that may have been in the way."""
        pools = {device.pool for device in self._spanning}
        rivals = (
            each for pool in pools for each in pool.devices if each in self._spanning or each.spec.draws
        )
        return sorted(
            name for each in rivals for name in (each.whole, each.shares) if self._usage.used(each, name)
        )

    def _in_order(self, choice: Choice, candidates: Sequence[Candidate]) -> list[Candidate]:
        self._spanning.update(each.device for each in candidates if not each.device.pool.node)
        free = [each for each in candidates if self._usage.allows(choice, each)]
        if self._preference and len(free) > choice.count > 0:
            free.sort(key=self._preference)
        # A device that must first be made ready comes last.
        return sorted(free, key=lambda each: bool(each.device.spec.conditions))

    def _pick(self, position: int, choice: Choice, candidates: Sequence[Candidate], count: int) -> bool:
        if not count:
            return self.serve(position + 1)
        claim = self.requests[position][0]
        for index in range(len(candidates) - count + 1):
            self.steps_left -= 1
            if self.steps_left < 0:
                return False
            pick = _Pick(claim, choice, candidates[index])
            if self._may_add(pick):
                self._add(pick, 1)
                if self._pick(position, choice, candidates[index + 1 :], count - 1):
                    return True
                self._add(pick, -1)
        return False

    def _add(self, pick: _Pick, sign: int) -> None:
        if sign > 0:
            self.picks.append(pick)
        else:
            self.picks.pop()
        if pick.choice.admin:
            self._usage.watch(pick.candidate.device, sign)
        else:
            self._usage.take(pick.candidate, sign)

    def _may_add(self, new: _Pick) -> bool:
        device = new.candidate.device
        own = [pick for pick in self.picks if pick.claim == new.claim]
        if not self._usage.allows(new.choice, new.candidate):
            return False
        if new.candidate.consumed is None and any(pick.candidate.device is device for pick in own):
            return False
        for rule in self._claims[new.claim].spec.rules:
            if rule.requests and not new.choice.is_among(rule.requests):
                continue
            bound = (pick for pick in own if not rule.requests or pick.choice.is_among(rule.requests))
            others: set[Hashable] = {pick.candidate.device.attribute(rule.attribute) for pick in bound}
            value = device.attribute(rule.attribute)
            if value is None or (value in others if rule.distinct else others - {value}):
                return False
        return True


def _allocation(node: str, picks: Sequence[_Pick]) -> Allocation:
    results = (
        Result(
            request=choice.name,
            driver=device.pool.driver,
            pool=device.pool.name,
            device=device.spec.name,
            consumed=consumed,
            admin=choice.admin,
            conditions=device.spec.conditions,
            failures=device.spec.failures,
        )
        for _, choice, (device, consumed) in picks
    )
    return Allocation(results=tuple(results), nodes=_reach(node, [pick.candidate.device for pick in picks]))


def _reach(node: str, devices: Sequence[PoolDevice]) -> NodeSelector | None:
    """Return the nodes that reach all the devices. The API gives each device's selector one term."""
    if any(device.spec.node or device.spec.binds_to_node for device in devices):
        return NodeSelector((NodeTerm(match_fields=(Requirement("metadata.name", "In", (node,)),)),))
    terms = [
        term for device in devices if device.spec.nodes for term in device.spec.nodes.node_selector_terms
    ]
    expressions = tuple(dict.fromkeys(each for term in terms for each in term.match_expressions))
    fields = tuple(dict.fromkeys(each for term in terms for each in term.match_fields))
    return NodeSelector((NodeTerm(expressions, fields),)) if terms else None
