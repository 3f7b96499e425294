"""Charges every pod of the view to its queue, whoever placed it and whenever the queue was made."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar, cast

from scheduler.core.fit.filters import in_pool
from scheduler.core.pending import is_pending
from scheduler.core.queues.balance import Balance, with_fixed
from scheduler.core.queues.members import Member, Members
from scheduler.core.queues.prices import PriceList
from scheduler.core.queues.tree import QueueNode, QueueTree
from scheduler.core.view.indexes import Grouped, drained
from scheduler.core.view.node import Devices, Planes, add_amounts
from scheduler.core.view.view import Index, View
from schemas import keys
from schemas.fact import Fact
from schemas.gangs.group import Group
from schemas.gangs.priority import PriorityClass
from schemas.namespace import Namespace, changes_default_queue
from schemas.node import Node
from schemas.pod import Pod
from schemas.queues.dialects import QUEUES, AllotDefinition
from schemas.queues.queue import CPU, MEMORY, ONE, Queue, QueueDefinition
from schemas.resources import Amounts
from schemas.seat import Grant, Seat

_T = TypeVar("_T")


class _Presence(Index):
    """All that a cluster without queues pays for."""

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.objects: set[str] = set()  # Queues, and the CRDs of the other projects' queues.

    def take_in(self) -> None:
        self.take_in_facts(Queue, QueueDefinition)

    def fact_changed(self, old: Fact | None, new: Fact | None) -> None:
        fact = new or old
        if isinstance(fact, (Queue, QueueDefinition)) and not isinstance(fact, AllotDefinition):
            (self.objects.add if new else self.objects.discard)(fact.key)


def accounts_of(view: View, pod: Pod | None = None) -> "Accounts | None":
    """Return None, and quickly, if no queue bears on the cluster, nor on this pod."""
    if view.index(_Presence).objects or (pod and (keys.QUEUE in pod.labels or keys.QUEUE in pod.annotations)):
        return view.index(Accounts).with_tree()
    return None


def queue_of(view: View, pod: Pod) -> str:
    """Return the id of the pod's queue, or nothing."""
    accounts = accounts_of(view)
    queue = accounts.members.of(pod).queue if accounts else None
    return queue.id if queue else ""


class Charged(NamedTuple):
    """How one pod is counted."""

    member: Member
    amounts: Amounts
    planes: Planes | None  # None while it waits.
    is_on_counted_node: bool = True
    is_recorded: bool = True
    requests: Amounts | None = None  # What it fills of its group's minResources.

    @property
    def payer(self) -> QueueNode | None:
        return self.member.queue.payer if self.member.queue else None


class _Priced(NamedTuple):
    devices: dict[str, Devices]  # Its node's. They are read anew whenever the node changes.
    grants: tuple[Grant, ...]
    amounts: Amounts


@dataclass
class _Promise:
    """A PodGroup with minResources."""

    queue: QueueNode
    asked: Amounts = field(default_factory=dict)  # By all its pods.
    taken: Amounts = field(default_factory=dict)  # By those that have room.
    pods: int = 0
    seated: int = 0
    kept: Amounts = field(default_factory=dict)  # What is left of its minResources, once it has started.


class Accounts(Index):
    """It only notes what changes. Sums are brought up to date when they are read, drafts included."""

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.editions = 0  # Rises when all is counted anew.
        self.moved: set[str] = set()  # For the index of victims: pods whose queue may have changed.
        self._is_outdated = True

    def with_tree(self) -> "Accounts":
        if self._is_outdated:
            self._start_over()
        return self

    def _start_over(self) -> None:
        view = self.view
        self._is_outdated = False
        self.editions += 1
        self.tree = QueueTree((each for kind in QUEUES for each in view.facts(kind).values()), view.policy)
        self.members = Members(view, self.tree)
        self.prices = PriceList(view, self.tree.resources)
        self.had_unrecorded = False  # A seat was charged to a queue, and did not say so itself.
        self._balances = {each: Balance(each) for each in (self.tree.root, *self.tree.queues.values())}
        self._derived: dict[object, object] = {}
        self._total: Amounts = {}
        self._capacities: dict[str, Amounts] = {}  # Of the nodes that count.
        self._charged: dict[str, Charged] = {}
        self._seat_prices: dict[str, _Priced] = {}  # Of each pod's last seat.
        self._seated = Grouped[QueueNode, bool]()
        self._waiting: set[str] = set()
        self._promises: dict[str, _Promise] = {}
        self._stale_pods, self._stale_nodes = {*view.pods, *view.placeholders}, set(view.nodes)
        self.moved.clear()
        for queue in sorted(self.tree.root.descendants(), key=lambda each: -len(each.path)):
            assert queue.parent
            idle = {name: self._balances[queue].idle(name) for name in queue.guaranteed}
            add_amounts(self._balances[queue.parent].idle_below, idle, 1)

    # Reading.

    def derived(self, make: Callable[["Accounts"], _T]) -> _T:
        """Keep what `make` returns until all is counted anew."""
        if make not in self._derived:
            self._derived[make] = make(self)
        return cast(_T, self._derived[make])

    def balance(self, queue: QueueNode) -> Balance:
        if self._stale_pods or self._stale_nodes:
            self._catch_up()
        return self._balances[queue]

    def total(self, resource: str) -> int:
        """Return what the queues divide: the usable nodes, less the pods that are in no queue."""
        self._catch_up()
        return max(0, self._total.get(resource, 0))

    def charged(self, key: str) -> Charged | None:
        self._catch_up()
        return self._charged.get(key)

    def price_of(self, pod: Pod, seat: Seat) -> Amounts:
        key, devices = pod.key, self.view.nodes[seat.node].devices
        known = self._seat_prices.get(key)
        if known is None or known.devices is not devices or known.grants != seat.grants:
            known = self._seat_prices[key] = _Priced(devices, seat.grants, self.prices.of_seat(pod, seat))
        return known.amounts

    def seated_as(self, key: str) -> tuple[QueueNode, Amounts]:
        """Return the queue and the charge of a pod with room, even while a draft has taken it out."""
        pod = self.view.pods[key]
        queue = self.members.of(pod).queue
        assert queue
        return queue, self._seat_prices[key].amounts

    def seated_below(self, queue: QueueNode) -> Iterator[str]:
        """Yield the keys of the pods that have room in this queue, or in one below it."""
        self._catch_up()
        for each in (queue, *queue.descendants()):
            yield from self._seated.of(each)

    def kept_for(self, group: Group) -> Amounts:
        """Return what the group's queue keeps of its minResources. That is nothing until it has started."""
        self._catch_up()
        promise = self._promises.get(group.key)
        return promise.kept if promise else {}

    def needed_to_start(self, group: Group) -> Amounts | None:
        """Return what its minResources exceed its pods by, or None once it has started."""
        self._catch_up()
        promise = self._promises.get(group.key)
        return None if promise and promise.seated else _beyond(group, promise.asked if promise else {})

    # Following the view.

    def fact_changed(self, old: Fact | None, new: Fact | None) -> None:
        fact = new or old
        if self._is_outdated:
            return
        if isinstance(fact, Pod):
            self.members.forget(fact.key)
            self._seat_prices.pop(fact.key, None)
            if new:
                self._stale_pods.add(fact.key)
            else:  # At once, or the keys of pods that are gone would pile up.
                self._stale_pods.discard(fact.key)
                self.moved.discard(fact.key)
                self._recount(fact.key)
        elif old and new and old.essence() == new.essence():
            return
        elif isinstance(fact, Node):
            self._stale_nodes.add(fact.name)
        elif isinstance(fact, Group):
            for key in self.members.spoken_for(fact):
                self.members.forget(key)
                self._stale_pods.add(key)
                self.moved.add(key)
        elif isinstance(fact, Namespace):
            self._is_outdated = changes_default_queue(old, new)
        elif isinstance(fact, Queue | QueueDefinition | PriorityClass):
            self._is_outdated = True

    def seat_changed(self, key: str, old: Seat | None, new: Seat | None) -> None:
        if not self._is_outdated:
            for each in (key, *(old.victims if old else ()), *(new.victims if new else ())):
                if each in self.view.pods:
                    self._stale_pods.add(each)
            if (old and old.move) or (new and new.move):
                self._stale_pods.add(key)

    def devices_changed(self, node: str) -> None:
        if not self._is_outdated:
            self._stale_nodes.add(node)

    def requests_changed(self, keys: Iterable[str]) -> None:
        if not self._is_outdated:
            self._stale_pods.update(keys)

    def _catch_up(self) -> None:
        if self._stale_nodes:
            for name in drained(self._stale_nodes):
                self._recount_node(name)
            # What a request comes to depends on the cards that there are.
            self._stale_pods.update(self._waiting)
        for key in drained(self._stale_pods):
            self._recount(key)

    def _recount_node(self, name: str) -> None:
        add_amounts(self._total, self._capacities.pop(name, {}), -1)
        state = self.view.nodes.get(name)
        if state is None:
            return
        self._stale_pods.update(state.seats)
        node = state.node
        if node and node.is_schedulable and in_pool(node, self.view.policy):
            self._capacities[name] = self.prices.capacity(state, node)
            add_amounts(self._total, self._capacities[name], 1)

    def _recount(self, key: str) -> None:
        old, new = self._charged.get(key), self._charge(key)
        if old == new:
            return
        if old:
            self._count(key, self._charged.pop(key), -1)
        if new:
            self._charged[key] = new
            self._count(key, new, 1)
        if _demand_in(old) != _demand_in(new):
            for charged in filter(None, (old, new)):
                for queue in charged.payer.path if charged.payer else ():
                    self._balances[queue].demand_changes += 1

    def _charge(self, key: str) -> Charged | None:
        view = self.view
        pod, seat = view.pods.get(key), view.seats.get(key)
        if pod is None:
            return self._charge_replacement(key, seat) if seat else None
        member = self.members.of(pod)
        if seat and seat.node:
            amounts, planes = self.price_of(pod, seat), view.planes_of(key)
        elif member.queue and not member.refusal and is_pending(pod, view.policy):
            amounts, planes = self.prices.of_pod(pod).most, None
        else:
            return None
        return Charged(
            member,
            with_fixed(amounts) if member.is_fixed else amounts,
            planes,
            is_on_counted_node=seat is None or planes is None or seat.node in self._capacities,
            is_recorded=seat is None or planes is None or seat.charge is not None,
            requests=_as_min_resources(pod.requests) if member.group else None,
        )

    def _charge_replacement(self, key: str, seat: Seat) -> Charged | None:
        """A moved pod's place in its queue is held too."""
        if seat.move is None:
            return None
        member = Member(self.tree.queues.get(seat.charge.queue) if seat.charge else None)
        amounts = self.prices.of_seat(Pod(uid="", name="", version="", requests=seat.move.requests), seat)
        return Charged(member, amounts, self.view.planes_of(key), seat.node in self._capacities)

    def _count(self, key: str, charged: Charged, sign: int) -> None:
        leaf, amounts, planes = charged.payer, charged.amounts, charged.planes
        if leaf is None:
            if planes and planes.next and charged.is_on_counted_node:
                add_amounts(self._total, amounts, -sign)
            return
        if planes is None:
            (self._waiting.add if sign > 0 else self._waiting.discard)(key)
        else:
            self._seated.put(leaf, key, sign > 0 or None)
            self.had_unrecorded |= not charged.is_recorded
            if planes.next and not charged.is_on_counted_node:
                add_amounts(self._total, amounts, sign)
        idle_change: Amounts = {}
        for queue in leaf.path:
            balance = self._balances[queue]
            before = {name: balance.idle(name) for name in queue.guaranteed} if queue.guaranteed else {}
            balance.changes += 1
            if idle_change:
                add_amounts(balance.idle_below, idle_change, 1)
            if planes is None:
                add_amounts(balance.waiting, amounts, sign)
                balance.waiting_pods += sign
            if planes and planes.now:
                add_amounts(balance.now, amounts, sign)
            if planes and planes.next:
                add_amounts(balance.held, amounts, sign)
                balance.pods += sign
            if before:
                idle_change = {name: balance.idle(name) - idle for name, idle in before.items()}
        if charged.member.group:
            self._count_promise(charged, charged.member.group, leaf, sign)

    def _count_promise(self, charged: Charged, group: Group, leaf: QueueNode, sign: int) -> None:
        promise = self._promises.setdefault(group.key, _Promise(leaf))
        for queue in promise.queue.path:
            add_amounts(self._balances[queue].promised, promise.kept, -1)
        promise.pods += sign
        add_amounts(promise.asked, charged.requests or {}, sign)
        if charged.planes and charged.planes.next:
            promise.seated += sign
            add_amounts(promise.taken, charged.requests or {}, sign)
        promise.queue = leaf if sign > 0 else promise.queue
        promise.kept = _beyond(group, promise.taken) if promise.seated else {}
        for queue in promise.queue.path:
            add_amounts(self._balances[queue].promised, promise.kept, 1)
        if not promise.pods:
            del self._promises[group.key]


def _demand_in(charged: Charged | None) -> tuple[QueueNode | None, Amounts] | None:
    if charged is None or (charged.planes and not charged.planes.next):
        return None
    return charged.member.queue, charged.amounts


def _as_min_resources(requests: Amounts) -> Amounts:
    """A PodGroup adds up its pods' requests as they are written, so a part of a card counts as one."""
    return {name: n if name in (CPU, MEMORY) else n * ONE for name, n in (requests | {"pods": 1}).items()}


def _beyond(group: Group, requests: Amounts) -> Amounts:
    rest = {name: amount - requests.get(name, 0) for name, amount in group.min_resources.items()}
    return {name: amount for name, amount in rest.items() if amount > 0}
