"""Counts each ResourceClaim's devices once, however many pods use it, and also when none does.

One of a claim's pods carries its devices in its seat, so that victims, queues and reports need know nothing
of claims. Whatever no seat carries in a plane is added to the counters directly.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from scheduler.core.view.claim_seats import SPANNING, footprint_of, with_claims, without_claims
from scheduler.core.view.node import NodeState, add_amounts
from scheduler.core.view.pools import Pools
from schemas.dra.allocation import Allocation, ClaimUse
from schemas.dra.claims import ClaimSpec, ResourceClaim
from schemas.dra.devices import IMPLICIT_RESOURCE, DeviceClass, ResourceSlice, TaintRule
from schemas.fact import Fact, sortable
from schemas.pod import Pod
from schemas.resources import Amounts, largest
from schemas.seat import Seat, Stage

if TYPE_CHECKING:
    from scheduler.core.view.view import View

BOUND_STAGES = (Stage.BOUND, Stage.TERMINATING, Stage.LINGERING)


@dataclass(slots=True)
class _Uncarried:
    """By node, in each plane."""

    now: dict[str, Amounts] = field(default_factory=dict)
    next: dict[str, Amounts] = field(default_factory=dict)


@dataclass(slots=True)
class ClaimState:
    """All that is known under one NAMESPACE/NAME. Its parts arrive in any order."""

    facts: dict[str, ResourceClaim] = field(default_factory=dict)
    reserved: ClaimUse | None = None  # The claim's own reservation, which only a newer fact of it ends.
    pods: dict[str, Pod] = field(default_factory=dict)  # Those that name it.
    uses: dict[str, ClaimUse] = field(default_factory=dict)  # By the key of each seat.
    # What follows from those, apart from drafts:
    claim: ResourceClaim | None = None
    allocation: Allocation | None = None  # What it has, or may get at any moment.
    carrier: str = ""  # The key of the bound pod that carries it.
    uncarried: _Uncarried = field(default_factory=_Uncarried)
    stays: bool = True  # Its devices count in the `next` plane.
    unserved: ClaimSpec | None = None  # What it asks for, until devices are chosen.

    @property
    def pending_order(self) -> str:
        """Name the order whose allocation may still land."""
        if self.claim is None or self.claim.allocation:
            return ""
        source = self.reserved or self.claim.mark
        return source.order if source else ""


class ClaimBook:
    def __init__(self, view: "View") -> None:
        self._view = view
        self.pools = Pools()
        self.classes: dict[str, DeviceClass] = {}  # By name.
        self.states: dict[str, ClaimState] = {}  # By path.
        self.bookings: dict[str, Seat] = {}  # The claims' own, by their keys.
        self.leaving: set[str] = set()  # Claims that their pods have left, and that are yet to be freed.
        self.withdrawing: set[str] = set()  # Claims that only pods without a seat keep, as those still wait.
        self.by_user: dict[str, set[str]] = {}  # By a pod's UID. It need not name those that it is to use.
        self.edition = 0  # Rises when a slice, a taint or a class changes.
        self._serving: dict[str, str] = {}  # extended resource -> class
        self._by_pool: dict[str, set[str]] = {}
        self._only_seated: set[str] = set()  # Claims whose devices only a seat names, such as a hold.
        self._uncarried = _Uncarried()

    def class_serving(self, resource: str) -> str:
        name = resource.removeprefix(IMPLICIT_RESOURCE)
        return name if name != resource and name in self.classes else self._serving.get(resource, "")

    def furnish(self, state: NodeState) -> None:
        """Give a new node's state what was known of it before."""
        if self.pools.by_id:
            self._publish(state)
            add_amounts(state.now, self._uncarried.now.get(state.name, {}) if state.name else {}, 1)
            add_amounts(state.next, self._uncarried.next.get(state.name, {}) if state.name else {}, 1)

    def fact_changed(self, old: Fact | None, new: Fact | None) -> None:
        if isinstance(old, ResourceSlice | None) and isinstance(new, ResourceSlice | None):
            self._remake(self.pools.file_slice(old, new))
        elif isinstance(old, TaintRule | None) and isinstance(new, TaintRule | None):
            self._remake(self.pools.file_rule(old, new))
        elif isinstance(new or old, DeviceClass):
            self._read_classes()
        elif isinstance(claim := new or old, ResourceClaim):
            facts = self._state(claim.path).facts
            facts[claim.key] = claim
            if new is None:
                del facts[claim.key]
            _refile(
                self.by_user,
                claim.path,
                _users_of(old),
                (uid for each in facts.values() for uid in _users_of(each)),
            )
            self._settle(claim.path)
        elif isinstance(old, Pod | None) and isinstance(new, Pod | None):
            self._pod_changed(old, new)

    def set_booking(self, key: str, seat: Seat | None) -> None:
        old = self.bookings.pop(key, None)
        for use in old.claims if old else ():
            state = self._state(use.claim)
            state.reserved = None if state.reserved is use else state.reserved
        if seat:
            self.bookings[key] = seat
        for use in seat.claims if seat else ():
            self._state(use.claim).reserved = use
        for path in {use.claim for each in (old, seat) if each for use in each.claims}:
            self._settle(path)

    def completed(self, key: str, seat: Seat) -> Seat:
        """Add its claims to a bound pod's seat, which the ledger derives from the pod alone."""
        pod = self._view.pods.get(key)
        if pod is None or not pod.claims or seat.claims or seat.stage not in BOUND_STAGES:
            return seat
        carried, joined = list[ClaimUse](), list[ClaimUse]()
        for path in claim_paths(pod):
            if (state := self.states.get(path)) and state.allocation:
                use = ClaimUse(claim=path, allocation=state.allocation)
                (carried if state.carrier == key else joined).append(use)
        return with_claims(self.pools, seat, carried, joined) if carried or joined else seat

    def seat_changed(self, key: str, old: Seat | None, new: Seat | None) -> None:
        for use in old.claims if old else ():
            del self.states[use.claim].uses[key]
        for use in new.claims if new else ():
            self._state(use.claim).uses[key] = use
        seats = [seat for seat in (old, new) if seat]
        # A hold's victims leave a plane with it.
        seats += filter(None, [self._view.seats.get(victim) for seat in seats for victim in seat.victims])
        for path in {use.claim for seat in seats for use in seat.claims}:
            self._recount(path)

    def waiting_for(self, state: ClaimState) -> list[Pod]:
        """Return the unbound pods that the claim has its devices for, or is about to."""
        if state.reserved and not (state.claim and state.claim.allocation):
            return [pod for pod in state.pods.values() if not pod.node]
        pods = (self._view.pods.get(f"{Pod.kind()}/{uid}") for uid in _users_of(state.claim))
        return [pod for pod in pods if pod and not pod.node]

    @contextmanager
    def without(self, paths: Iterable[str]) -> Iterator[None]:
        """Count the devices of these claims as free for a moment, in which no seat may change."""
        lifted = [self.states[path].uncarried for path in paths]
        for each in lifted:
            self._add(each, -1)
        try:
            yield
        finally:
            for each in lifted:
                self._add(each, 1)

    def _state(self, path: str) -> ClaimState:
        return self.states.get(path) or self.states.setdefault(path, ClaimState())

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        paths = {path for pod in (old, new) if pod for path in self.by_user.get(pod.uid, ())}
        if old:
            for path in claim_paths(old):
                del self.states[path].pods[old.key]
                paths.add(path)
        if new:
            for path in claim_paths(new):
                self._state(path).pods[new.key] = new
                paths.add(path)
        for path in paths:
            self._settle(path)
        if new:
            self._complete_again([new.key])

    def _read_classes(self) -> None:
        classes = self._view.facts(DeviceClass).values()
        self.classes = {each.name: each for each in sorted(classes, key=lambda each: sortable(each.version))}
        # Of two that name one resource, Kubernetes takes the later, and then the first by name.
        by_precedence = sorted(
            self.classes.values(), key=lambda each: (-each.created, each.name), reverse=True
        )
        self._serving = {each.resource: each.name for each in by_precedence if each.resource}
        self.edition += 1
        self._view.change_all_nodes()
        self._view.devices_changed(SPANNING)

    def _remake(self, pool_ids: Iterable[str]) -> None:
        view = self._view
        for pool_id in pool_ids:
            self.edition += 1
            for node in self.pools.remake(pool_id):
                if node == SPANNING:
                    view.change_all_nodes()
                elif state := view.nodes.get(node):
                    self._publish(state)
                    view.cards_changed(state)
                view.devices_changed(node)
            for path in [*self._by_pool.get(pool_id, ()), *self._only_seated]:
                self._complete_again(self.states[path].pods)
                self._recount(path)

    def _publish(self, state: NodeState) -> None:
        pools = self.pools.local_to(state.name) if state.name else ()
        state.publish([card for pool in pools for card in pool.cards])

    def _settle(self, path: str) -> None:
        """Work out what the claim has and who carries it, after a change that is no draft's."""
        state = self._state(path)
        before, carrier, stayed = state.allocation, state.carrier, state.stays
        # A recreated claim can be seen before its namesake's deletion.
        state.claim = max(state.facts.values(), key=lambda claim: sortable(claim.version), default=None)
        state.allocation = next(_allocations(path, state), None)
        bound = [pod for pod in state.pods.values() if pod.node]
        first = min(bound, key=lambda pod: (pod.deleted is not None, pod.created, pod.key), default=None)
        state.carrier = first.key if first else ""
        if state.allocation != before:
            _refile(self._by_pool, path, _pools_of(before), _pools_of(state.allocation))
            self._complete_again(state.pods)
        elif state.carrier != carrier:
            self._complete_again([carrier, state.carrier])
        self._recount(path)
        # Devices that begin to leave can be held, so the first pod must hear of that too.
        if before and (state.allocation != before or (stayed and not state.stays)):
            for node in footprint_of(self.pools, before).amounts:
                self._view.devices_freed(node)

    def _complete_again(self, keys: Iterable[str]) -> None:
        for key in list(keys):
            seat = self._view.seats.get(key)
            if (
                seat
                and seat.stage in BOUND_STAGES
                and (new := self.completed(key, without_claims(seat))) != seat
            ):
                self._view.set_seat(key, new)

    def _recount(self, path: str) -> None:
        view, state = self._view, self.states.get(path)
        if state is None:
            return
        planes = {key: view.planes_of(key) for key in state.uses}
        in_now, in_next = (
            [key for key in planes if planes[key].now],
            [key for key in planes if planes[key].next],
        )
        stays = state.stays = bool(in_next) or not self._is_freed_without_pods(state)
        new = _Uncarried(
            self._uncarried_in(state, in_now, state.allocation),
            self._uncarried_in(state, in_next, state.allocation if stays else None),
        )
        (self.leaving.add if state.allocation and not (stays or in_now) else self.leaving.discard)(path)
        is_withdrawn = state.allocation and not state.uses and self.waiting_for(state)
        (self.withdrawing.add if is_withdrawn else self.withdrawing.discard)(path)
        (self._only_seated.add if state.uses and not state.allocation else self._only_seated.discard)(path)
        unserved = state.claim.spec if state.claim and not (state.allocation or state.uses) else None
        if unserved != state.unserved:
            state.unserved = unserved
            view.requests_changed(state.pods)
        if new != state.uncarried:
            self._add(state.uncarried, -1)
            self._add(new, 1)
            state.uncarried = new
        if not (state.facts or state.reserved or state.pods or state.uses or state.allocation):
            del self.states[path]

    def _is_freed_without_pods(self, state: ClaimState) -> bool:
        """Say whether the claim controller or a binder frees the devices once the seated pods are gone."""
        claim = state.claim
        if self.waiting_for(state):
            return False  # That pod is placed again, and a later one's hold would take its turn.
        if claim is None or claim.allocation is None:
            # With a carrier, news of its allocation is on the way. An order without a pod is withdrawn,
            # and the mark of an old one shows between the controller's two writes.
            return bool(state.carrier or state.pending_order)
        return bool(claim.pods) and claim.is_protected and not claim.other_consumers

    def _uncarried_in(
        self, state: ClaimState, seats: list[str], own: Allocation | None
    ) -> dict[str, Amounts]:
        """Return what the claim takes in the plane that has these seats, less what they carry."""
        uses = [state.uses[key] for key in seats]
        if len(uses) == 1 and own in (None, uses[0].allocation) and self._carries_all(seats[0], uses[0]):
            return {}
        allocations = dict.fromkeys(filter(None, (own, *(use.allocation for use in uses))))
        due: dict[str, Amounts] = {}
        for allocation in allocations:
            for node, amounts in footprint_of(self.pools, allocation).amounts.items():
                due[node] = largest(due.get(node, {}), amounts)
        for key, use in zip(seats, uses, strict=True):
            for node, amounts in ((self._view.seats[key].node, use.amounts), (SPANNING, use.shared)):
                add_amounts(due.setdefault(node, {}), amounts, -1)
        return {node: amounts for node, amounts in due.items() if amounts}

    def _carries_all(self, key: str, use: ClaimUse) -> bool:
        """A quick answer for most claims, which have one pod and whole devices of its own node."""
        devices = map(self.pools.device_of, use.allocation.results)
        node = self._view.seats[key].node
        return all(each and each.pool.node == node and each.whole in use.amounts for each in devices)

    def _add(self, uncarried: _Uncarried, sign: int) -> None:
        for node in uncarried.now.keys() | uncarried.next.keys():
            now, upcoming = uncarried.now.get(node, {}), uncarried.next.get(node, {})
            for sums, amounts in ((self._uncarried.now, now), (self._uncarried.next, upcoming)):
                add_amounts(sums.setdefault(node, {}), amounts, sign)
                if not sums[node]:
                    del sums[node]
            self._view.count_without_seat(node, now, upcoming, sign)


def claim_paths(pod: Pod) -> list[str]:
    return list(dict.fromkeys(f"{pod.namespace}/{each.claim}" for each in pod.claims if each.claim))


def _users_of(claim: Fact | None) -> tuple[str, ...]:
    if not isinstance(claim, ResourceClaim):
        return ()
    return (claim.mark.pod,) if claim.mark else claim.pods


def _pools_of(allocation: Allocation | None) -> list[str]:
    return [result.pool_id for result in allocation.results] if allocation else []


def _refile(table: dict[str, set[str]], path: str, old: Iterable[str], new: Iterable[str]) -> None:
    for group in set(old):
        table[group].remove(path)
        if not table[group]:
            del table[group]
    for group in new:
        table.setdefault(group, set()).add(path)


def _allocations(path: str, state: ClaimState) -> Iterator[Allocation]:
    """Yield what the claim has or may get, by each source that says so, the surest first."""
    claim = state.claim
    if claim and claim.allocation:
        yield claim.allocation
    if state.reserved:
        yield state.reserved.allocation
    if claim and claim.mark:
        yield claim.mark.allocation
    for pod in state.pods.values():
        yield from (
            use.allocation for use in (pod.assigned.claims if pod.assigned else ()) if use.claim == path
        )
