"""A simulated cluster. Its only client is the core, and what the core plans is so at once."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from allot.simulation.claims import with_own_claims
from scheduler.core.decide import preview
from scheduler.core.fit.arithmetic import needs
from scheduler.core.fit.dra.as_cards import as_cards
from scheduler.core.pending import shape_of
from scheduler.core.placement.seats import view_of
from scheduler.core.scoring.least_waste.cost import lasting_requests
from scheduler.core.scoring.least_waste.free_room import CARD
from scheduler.core.scoring.least_waste.mix import next_mix
from scheduler.core.view import signals
from scheduler.core.view.claim_request import by_request_name
from scheduler.core.view.claim_seats import footprint_of
from scheduler.core.view.claims import claim_paths
from scheduler.core.view.node import NodeState
from scheduler.core.view.request import PodRequest
from schemas.errors import InputError
from schemas.fact import Fact
from schemas.pod import Pod
from schemas.policy import Policy
from schemas.seat import Seat, Stage
from schemas.vendors.cards import Share

_CURED_BY_LEAVING = {signals.ANY_NODE, signals.ROOM, signals.CARD_ROOM}


class _Size(NamedTuple):
    memory_mib: int
    cores: int


class Cluster:
    """Amounts of GPU are in thousandths of a card."""

    def __init__(self, policy: Policy, facts: Iterable[Fact], now: float) -> None:
        self.view = view = view_of(policy, facts, "simulated")
        self.allocated = 0
        self._now = now
        self._allocated_on: dict[str, int] = {}
        self._hopeless: dict[str, str] = {}  # Shapes that will not fit until a pod leaves, and why.
        self._claims_of: dict[str, list[str]] = {}  # The keys of those made for each copy of a pod.
        self._counted_claims: set[str] = set()
        self._fleet: dict[str, Counter[_Size]] = {}
        for name, state in view.nodes.items():
            self._recount(name)
            for vendor, devices in state.devices.items():
                sizes = [_Size(card.memory_mib, card.cores) for card in devices.cards if card.healthy]
                self._fleet.setdefault(vendor, Counter()).update(sizes)
        self.capacity = CARD * sum(cards.total() for cards in self._fleet.values())

    def size_of(self, pod: Pod) -> float:
        """Return what the pod would take of an average card that is large enough, times its cards."""
        try:
            asks = lasting_requests(as_cards(self.view, self._uncounted(pod)))
        except InputError:
            return 0
        total = 0.0
        for ask in asks:
            fleet = self._fleet.get(ask.vendor.name, Counter())
            shares = {size: _share_of(size, ask.share) for size in fleet}
            fitting = [size for size, share in shares.items() if share <= CARD]
            cards = sum(fleet[size] for size in fitting)
            total += ask.share.count * (sum(shares[s] * fleet[s] for s in fitting) / cards if cards else CARD)
        return total

    def _uncounted(self, pod: Pod) -> PodRequest:
        """A claim that pods share counts for the first of them."""
        request = self.view.request(pod)
        if not pod.claims:
            return request
        named = by_request_name(self.view.claims, pod)
        paths = {name: f"{pod.namespace}/{entry.claim}" for name, (entry, _) in named.items()}
        claims = tuple(each for each in request.claims if paths.get(each.name) not in self._counted_claims)
        self._counted_claims.update(claim_paths(pod))
        return dataclasses.replace(request, claims=claims)

    def offer(self, pods: Sequence[Pod]) -> tuple[list[tuple[Pod, Seat]], str]:
        """Offer a pod or a gang once. Return those that were placed, and why the others are dropped."""
        view, pods = self.view, list(map(self._with_claims, pods))
        for pod in pods:
            view.set_fact(pod.key, pod)
        view.position += 1
        if mix := next_mix(view):
            view.set_fact(mix.key, mix)
        refusal = self._hopeless.get(shape_of(pods[0], view.policy), "") if self._hopeless else ""
        refusal = refusal or self._place(pods[0])
        for pod in pods:
            if pod.key not in view.seats:
                self._forget(pod.key)
        return [(pod, view.seats[pod.key]) for pod in pods if pod.key in view.seats], refusal

    def remove(self, key: str) -> None:
        node = self.view.seats[key].node
        self._forget(key)
        self.view.set_seat(key, None)
        self._recount(node)
        self._hopeless.clear()

    def card_indices(self, seat: Seat) -> list[int]:
        claimed = (footprint_of(self.view.claims.pools, use.allocation).grants for use in seat.claims)
        return self.view.nodes[seat.node].indices_of(chain(seat.grants, *claimed))

    def _with_claims(self, pod: Pod) -> Pod:
        pod, claims = with_own_claims(self.view, pod)
        for claim in claims:
            self.view.set_fact(claim.key, claim)
            self._claims_of.setdefault(pod.key, []).append(claim.key)
        return pod

    def _forget(self, key: str) -> None:
        for each in (key, *self._claims_of.pop(key, ())):
            self.view.set_fact(each, None)

    def _place(self, pod: Pod) -> str:
        """Bind what the core would reserve for the pod and its gang. Return why the others would wait."""
        view, foreseen = self.view, preview(self.view, pod, self._now)
        for key, seat in foreseen.seats.items():
            if seat.stage is Stage.RESERVED:  # A hold waits for others to end, and here no pod waits.
                view.set_seat(key, replace(seat, stage=Stage.BOUND))
                self._recount(seat.node)
        if foreseen.wait is None:
            return ""
        message = foreseen.wait.condition.message
        if foreseen.wait.wakes <= _CURED_BY_LEAVING and not pod.claims:  # One shape may have unlike claims.
            self._hopeless[shape_of(pod, view.policy)] = message
        return message

    def _recount(self, node: str) -> None:
        total = allocated_on(self.view.nodes[node])
        self.allocated += total - self._allocated_on.get(node, 0)
        self._allocated_on[node] = total


def allocated_on(state: NodeState) -> int:
    total = 0
    for devices in state.devices.values():
        for card in devices.cards:
            memory, cores, slots = (state.now.get(counter, 0) for counter in card.counters)
            if slots and card.healthy:
                total += min(CARD, _share(memory, card.memory_mib, cores, card.cores))
    return total


def _share_of(card: _Size, share: Share) -> int:
    needed = needs(card, share)
    return _share(needed.memory_mib, card.memory_mib, needed.cores, card.cores)


def _share(memory: int, of_memory: int, cores: int, of_cores: int) -> int:
    """Return the larger of the two shares. A card that has neither measure is taken whole."""
    if not (of_memory or of_cores):
        return CARD
    return max(CARD * memory // (of_memory or 1), CARD * cores // (of_cores or 1))
