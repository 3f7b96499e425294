"""A simulated cluster. Its only client is the core, and what the core plans is so at once."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from scheduler.core.decide import preview
from scheduler.core.fit.arithmetic import needs
from scheduler.core.pending import shape_of
from scheduler.core.placement.seats import view_of
from scheduler.core.scoring.least_waste.cost import lasting_requests
from scheduler.core.scoring.least_waste.free_room import CARD
from scheduler.core.scoring.least_waste.mix import next_mix
from scheduler.core.view import signals
from scheduler.core.view.node import NodeState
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
            asks = lasting_requests(self.view.request(pod))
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

    def offer(self, pods: Sequence[Pod]) -> tuple[list[tuple[Pod, Seat]], str]:
        """Offer a pod or a gang once. Return those that were placed, and why the others are dropped."""
        view = self.view
        for pod in pods:
            view.set_fact(pod.key, pod)
        view.position += 1
        if mix := next_mix(view):
            view.set_fact(mix.key, mix)
        refusal = self._hopeless.get(shape_of(pods[0], view.policy), "") if self._hopeless else ""
        refusal = refusal or self._place(pods[0])
        for pod in pods:
            if pod.key not in view.seats:
                view.set_fact(pod.key, None)
        return [(pod, view.seats[pod.key]) for pod in pods if pod.key in view.seats], refusal

    def remove(self, key: str) -> None:
        node = self.view.seats[key].node
        self.view.set_fact(key, None)
        self.view.set_seat(key, None)
        self._recount(node)
        self._hopeless.clear()

    def card_indices(self, seat: Seat) -> list[int]:
        return self.view.nodes[seat.node].indices_of(seat.grants)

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
        if foreseen.wait.wakes <= _CURED_BY_LEAVING:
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
