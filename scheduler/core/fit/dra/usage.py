"""Whether a device is free for one more allocation."""

from collections import Counter
from collections.abc import Iterable, Sequence

from scheduler.core.fit.dra.matching import Candidate
from scheduler.core.view.node import NodeState, Plane
from scheduler.core.view.pools import Pool, PoolDevice
from scheduler.core.view.view import View
from schemas.dra.allocation import ClaimUse
from schemas.dra.claims import Choice
from schemas.seat import Seat


class DeviceUsage:
    """What is in use as one node sees it, with what a search has taken so far."""

    def __init__(self, view: View, state: NodeState, plane: Plane) -> None:
        self._view, self._state, self._plane = view, state, plane
        self._taken: dict[str, int] = {}
        self._watched: Counter[PoolDevice] = Counter()  # Taken for admin access.
        self._drawn: dict[tuple[str, str], Counter[str]] = {}  # By pool and counter set.

    def used(self, device: PoolDevice, counter: str) -> int:
        plane = self._plane
        booked = self._state.used(counter, plane) if device.pool.node else self._view.shared(counter, plane)
        return booked + self._taken.get(counter, 0)

    def is_in_use(self, device: PoolDevice) -> bool:
        return bool(self.used(device, device.whole) or self.used(device, device.shares))

    def left(self, device: PoolDevice, capacity: str) -> int:
        return device.spec.capacity[capacity].value - self.used(device, device.capacity_counter(capacity))

    def is_free(self, candidate: Candidate) -> bool:
        device, consumed = candidate
        if self.used(device, device.whole):
            return False
        if self._lacks_capacity(candidate):
            return False
        if self.used(device, device.shares):
            return consumed is not None  # A shared device draws on its counters once.
        return not device.spec.draws or self._can_draw(device)

    def allows(self, choice: Choice, candidate: Candidate) -> bool:
        """Admin access is to a device in use, or to one that its counters leave room to make."""
        if choice.admin:
            return self._can_draw(candidate.device)
        return self.is_free(candidate)

    def matching(self, choice: Choice, candidates: Sequence[Candidate]) -> Sequence[Candidate]:
        """A request for all that match passes over the shared devices that lack the capacity."""
        if choice.count or choice.admin:
            return candidates
        return [each for each in candidates if not self._lacks_capacity(each)]

    def take(self, candidate: Candidate, sign: int = 1) -> None:
        device, consumed = candidate
        amounts = [(device.capacity_counter(name), amount) for name, amount in consumed or ()]
        for counter, amount in (*amounts, (device.whole if consumed is None else device.shares, 1)):
            self._taken[counter] = self._taken.get(counter, 0) + sign * amount
        self._forget_draws(device)

    def watch(self, device: PoolDevice, sign: int) -> None:
        """Admin access uses nothing up, but all of one pod's devices must be able to exist together."""
        self._watched[device] += sign
        self._forget_draws(device)

    def drawn(self, pool: Pool, counter_set: str) -> Counter[str]:
        if (pool.id, counter_set) not in self._drawn:
            drawn = self._drawn[pool.id, counter_set] = Counter()
            for device in filter(self._is_made, pool.drawing_on[counter_set]):
                drawn.update(device.spec.draws[counter_set])
        return self._drawn[pool.id, counter_set]

    def _lacks_capacity(self, candidate: Candidate) -> bool:
        return any(amount > self.left(candidate.device, name) for name, amount in candidate.consumed or ())

    def _forget_draws(self, device: PoolDevice) -> None:
        for name in device.spec.draws:
            self._drawn.pop((device.pool.id, name), None)

    def _is_made(self, device: PoolDevice) -> bool:
        return self.is_in_use(device) or self._watched[device] > 0

    def _can_draw(self, device: PoolDevice) -> bool:
        if self._is_made(device):
            return True
        for name, draws in device.spec.draws.items():
            drawn, sizes = self.drawn(device.pool, name), device.pool.counters[name]
            if any(drawn[counter] + amount > sizes[counter] for counter, amount in draws.items()):
                return False
        return True


def are_free(view: View, state: NodeState, hold: Seat, plane: Plane) -> bool:
    """Say whether the very devices that a hold has chosen could be allocated. It is not in the view."""
    chosen = [use for use in hold.claims if use.is_new and (use.amounts or use.shared)]
    return can_take(view, state, chosen, plane)


def can_take(view: View, state: NodeState, uses: Iterable[ClaimUse], plane: Plane) -> bool:
    """Say whether the devices of these claims are all free at once."""
    usage = DeviceUsage(view, state, plane)
    for result in (result for use in uses for result in use.allocation.results):
        device = view.claims.pools.device_of(result)
        if device is None or device.pool.problem:
            return False
        if not {name for name, _ in result.consumed or ()} <= device.spec.capacity.keys():
            return False
        if not result.admin:
            if not usage.is_free(Candidate(device, result.consumed)):
                return False
            usage.take(Candidate(device, result.consumed))
    return True
