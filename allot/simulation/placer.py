"""A simulated cluster. Its only client is the core, and what the core plans is so at once."""

from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from scheduler.core.decide import decide
from scheduler.core.fit.cards import cores_needed, memory_needed
from scheduler.core.pending import shape_of
from scheduler.core.placement.seats import seat_of
from scheduler.core.scoring.least_waste.cost import lasting_requests
from scheduler.core.scoring.least_waste.free_room import CARD
from scheduler.core.scoring.least_waste.mix import next_mix
from scheduler.core.view import signals
from scheduler.core.view.view import View
from schemas.decisions import Verdict
from schemas.errors import InputError
from schemas.fact import Fact
from schemas.pod import Pod
from schemas.policy import Policy
from schemas.seat import Seat, Stage

_CURED_BY_LEAVING = {signals.ANY_NODE, signals.ROOM, signals.CARD_ROOM}


class Cluster:
    """Amounts of GPU are in thousandths of a card."""

    def __init__(self, policy: Policy, facts: Iterable[Fact], now: float) -> None:
        self.view = view = View(policy, "simulated")
        self.allocated = 0
        self._now = now
        self._allocated_on: dict[str, int] = {}
        self._hopeless: dict[str, str] = {}  # Shapes that will not fit until a pod leaves, and why.
        for fact in facts:
            view.set_fact(fact.key, fact)
            if isinstance(fact, Pod):
                view.set_seat(fact.key, seat_of(fact, view.vendors))
        self._fleet: dict[str, Counter[tuple[int, int]]] = {}
        for name, state in view.nodes.items():
            self._recount(name)
            for vendor, devices in state.devices.items():
                sizes = [(card.memory_mib, card.cores) for card in devices.cards if card.healthy]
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
            shares = {
                (memory, cores): _share(
                    memory_needed(ask.share, memory), memory, cores_needed(ask.share, cores), cores
                )
                for memory, cores in fleet
            }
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
        refusal = refusal or self._decide(pods)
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
        devices = self.view.nodes[seat.node].devices.values()
        granted = {grant.card for grant in seat.grants}
        return [card.index for devices in devices for card in devices.cards if card.id in granted]

    def _decide(self, pods: Sequence[Pod]) -> str:
        view, waiting = self.view, [pod.key for pod in pods]
        while waiting:  # A gang takes one round to be ranked, and a large one several to be placed.
            decision = decide(view, waiting, self._now)
            # A hold waits for others to end, and here no pod waits.
            seats = [(key, seat) for plan in decision.plans for key, seat in plan.seats.items()]
            placed = {key: seat for key, seat in seats if seat and seat.stage is Stage.RESERVED}
            for key, seat in placed.items():
                view.set_seat(key, replace(seat, stage=Stage.BOUND))
                self._recount(seat.node)
            waiting = [key for key in waiting if key not in placed]
            if wait := decision.wait:
                shape = shape_of(pods[0], view.policy)
                if wait.alarm == self._now and shape not in view.verdicts:
                    view.verdicts[shape] = Verdict(condition=wait.condition, position=view.position)
                    continue
                if _CURED_BY_LEAVING.issuperset(wait.wakes):
                    self._hopeless[shape] = wait.condition.message
                return wait.condition.message
            if not placed:
                break
        return ""

    def _recount(self, node: str) -> None:
        state, total = self.view.nodes[node], 0
        for devices in state.devices.values():
            for card in devices.cards:
                memory, cores, slots = (state.now.get(counter, 0) for counter in card.counters)
                if slots and card.healthy:
                    total += min(CARD, _share(memory, card.memory_mib, cores, card.cores))
        self.allocated += total - self._allocated_on.get(node, 0)
        self._allocated_on[node] = total


def _share(memory: int, of_memory: int, cores: int, of_cores: int) -> int:
    """Return the larger of the two shares. A card that has neither measure is taken whole."""
    if not (of_memory or of_cores):
        return CARD
    return max(CARD * memory // (of_memory or 1), CARD * cores // (of_cores or 1))
