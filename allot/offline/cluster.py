"""A cluster for the tools and tests that have no servers.

The worker and the dispatcher are the real ones, on the in-memory ledger. Only the binder is a stand-in.
"""

import heapq
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Iterable, Mapping
from itertools import count
from typing import Any, NamedTuple, TypeVar, cast

from msgspec.structs import replace

from scheduler.commits import update_for
from scheduler.core.queues.past_use import saved_usage
from scheduler.core.view.indexes import find
from scheduler.core.view.view import View
from scheduler.dispatch.dispatcher import Dispatcher
from scheduler.ledger.memory import MemoryLedger
from scheduler.mirror import Mirror
from scheduler.rate_limit import RateLimit
from scheduler.worker import Outcome, Worker
from schemas import keys
from schemas.dra.claims import EXTENDED_RESOURCES, PodClaim, ResourceClaim, read_resource_claim
from schemas.dra.writes import ClaimWrite
from schemas.events import Gone
from schemas.fact import Fact
from schemas.gangs.kubernetes import ALL_POD_GROUPS
from schemas.ledger import Delivery
from schemas.lock import Lock, Ticket
from schemas.node import Node
from schemas.orders import (
    Annotate,
    Bind,
    ClaimVolumes,
    ClearNomination,
    CreateQueue,
    Evict,
    Order,
    RecordAssignment,
    ReleaseClaim,
    Report,
    SaveUsage,
    TellGroup,
    TellQueue,
    Unlock,
    Void,
    WarnQuota,
)
from schemas.pod import Condition, Pod, without_resources
from schemas.policy import Policy
from schemas.queues.dialects import QUEUE_KINDS, VolcanoQueue
from schemas.queues.usage import USAGE_NAME, Usage
from schemas.quota import Quota
from schemas.seat import next_setback, read_setback
from schemas.storage import Volume, VolumeClaim
from schemas.text import to_json

GRACE_SECONDS = 30  # Of a pod that is evicted here. Facts do not hold a pod's own grace period.

_T = TypeVar("_T")


def at_once(call: Coroutine[Any, Any, _T]) -> _T:
    """Run a coroutine that never waits, as none does on the in-memory ledger, without an event loop."""
    try:
        call.send(None)
    except StopIteration as end:
        return cast(_T, end.value)
    raise RuntimeError("the coroutine waited for something")


class Offline:
    """One worker, which decides and commits. No order is given."""

    def __init__(self, policy: Policy, epoch: str = "offline", refreshes: RateLimit | None = None) -> None:
        self.ledger = MemoryLedger()
        at_once(self.ledger.adopt(epoch, [], 0))
        self.view = View(policy, epoch)
        self.mirror = Mirror(self.ledger, self.view)
        self._worker = Worker("offline", self.mirror, refreshes)

    def observe(self, changes: Iterable[Fact | Gone], now: float = 0) -> None:
        """Without `now`, a node's lock is as old as its own stamp says."""
        updates = (update_for(change, self.view.policy, self.view.vendors) for change in changes)
        at_once(self.ledger.apply(Delivery(updates=tuple(updates), now=int(now))))
        at_once(self.mirror.advance())

    def step(self, now: float) -> Outcome | None:
        """Decide one shape, if one is ready."""
        outcome = at_once(self._worker.step(now))
        at_once(self.mirror.advance())
        return outcome


class OfflineCluster(Offline):
    """A worker that also leads, and so gives the orders that follow from its decisions."""

    def __init__(self, policy: Policy, now: float, refreshes: RateLimit | None = None) -> None:
        super().__init__(policy, refreshes=refreshes)
        self.now = now
        self.rounds = 0
        self.dispatcher = Dispatcher(self.view)
        self.mirror.listeners.append(self.dispatcher.follow)

    def settle(self, carry_out: Callable[[Order], None], most_steps: int | None = None) -> None:
        """Decide, and have the orders carried out, until nothing is left to do at this moment."""
        for _ in count() if most_steps is None else range(most_steps):
            if self.step(self.now):
                self.rounds += 1
            elif orders := self.dispatcher.orders(self.now):
                for order in orders:
                    carry_out(order)
            else:
                return
        raise RuntimeError(f"the scheduler has not come to rest in {most_steps} steps")


class Binder(ABC):
    """What a stand-in for the binders must do: there is one method for each kind of order."""

    def carry_out(self, order: Order) -> None:
        methods: dict[type[Order], Callable[[Any], None]] = {
            Annotate: self.annotate,
            Bind: self.bind,
            ClaimVolumes: self.claim_volumes,
            ClearNomination: self.clear_nomination,
            CreateQueue: self.create_queue,
            Evict: self.evict,
            RecordAssignment: self.record_assignment,
            ReleaseClaim: self.release_claim,
            Report: self.report,
            SaveUsage: self.save_usage,
            TellGroup: self.tell_group,
            TellQueue: self.tell_queue,
            Unlock: self.unlock,
            Void: self.void,
            WarnQuota: self.warn_quota,
        }
        if type(order) not in methods:
            raise TypeError(f"no offline binder carries out {type(order).__name__}: add it to Binder")
        methods[type(order)](order)

    @abstractmethod
    def annotate(self, order: Annotate) -> None: ...

    @abstractmethod
    def bind(self, order: Bind) -> None: ...

    @abstractmethod
    def claim_volumes(self, order: ClaimVolumes) -> None: ...

    @abstractmethod
    def clear_nomination(self, order: ClearNomination) -> None: ...

    @abstractmethod
    def create_queue(self, order: CreateQueue) -> None: ...

    @abstractmethod
    def evict(self, order: Evict) -> None: ...

    @abstractmethod
    def record_assignment(self, order: RecordAssignment) -> None: ...

    @abstractmethod
    def release_claim(self, order: ReleaseClaim) -> None: ...

    @abstractmethod
    def report(self, order: Report) -> None: ...

    @abstractmethod
    def save_usage(self, order: SaveUsage) -> None: ...

    @abstractmethod
    def tell_group(self, order: TellGroup) -> None: ...

    @abstractmethod
    def tell_queue(self, order: TellQueue) -> None: ...

    @abstractmethod
    def unlock(self, order: Unlock) -> None: ...

    @abstractmethod
    def void(self, order: Void) -> None: ...

    @abstractmethod
    def warn_quota(self, order: WarnQuota) -> None: ...


def setback_note(order: Void, annotations: Mapping[str, str], now: float) -> str:
    """Return the annotation with which an offline binder voids an order, given the pod's present ones."""
    earlier, node = read_setback(order.ticket.uid, annotations), order.node if order.avoid_node else ""
    return to_json(next_setback(earlier, order.ticket, order.message, node, now))


class _Ending(NamedTuple):
    at: int
    key: str


class InstantBinder(Binder):
    """Stands in for the binders, the API server and the device plugins, by rewriting facts."""

    def __init__(self, cluster: OfflineCluster, first_version: int = 1) -> None:
        self._cluster, self._view = cluster, cluster.view
        self._versions = count(first_version)
        self._endings: list[_Ending] = []  # A heap.
        self.evicted: set[str] = set()

    def publish(self, *changes: Fact | Gone) -> None:
        self._cluster.observe([replace(change, version=str(next(self._versions))) for change in changes])
        if self._view.claims.leaving and any(isinstance(change, Gone) for change in changes):
            self.free_claims()

    @property
    def has_victims_to_end(self) -> bool:
        return bool(self._endings)

    def end_victims(self) -> None:
        """Remove the evicted pods whose grace period is over."""
        while self._endings and self._endings[0].at <= self._cluster.now:
            self.publish(Gone(key=heapq.heappop(self._endings).key, version=""))

    def annotate(self, order: Annotate) -> None:
        pod = self._view.pods.get(f"{Pod.kind()}/{order.uid}")
        if subject := pod or self._view.facts(Node).get(f"{Node.kind()}/{order.uid}"):
            annotations = subject.annotations | {order.key: order.text}
            if not order.text:
                del annotations[order.key]
            self.publish(replace(subject, annotations=annotations))

    def bind(self, order: Bind) -> None:
        if pod := self._pod(order.ticket):
            for write in order.claims:
                pod = self._allocate(pod, order.ticket, write)
            placed = {keys.ASSIGNED_NODE: order.node} if order.has_devices else {}
            bound = replace(
                pod,
                node=order.node,
                started=int(self._cluster.now),
                annotations=pod.annotations | placed | order.annotations,
                condition=Condition(),
                nominated="",
                assigned=order.mark,
            )
            self.publish(bound)

    def claim_volumes(self, order: ClaimVolumes) -> None:
        for choice in order.choices:
            if choice.volume:
                volume = find(self._view, Volume, choice.volume)
                if volume and not volume.claim:
                    self.publish(replace(volume, claim=choice.claim))
            else:
                claim = find(self._view, VolumeClaim, choice.claim)
                if claim and not claim.selected_node:
                    self.publish(replace(claim, selected_node=choice.made_for or order.node))
        pod = self._pod(order.ticket)
        if pod and order.mark and pod.version == order.ticket.version:
            self.publish(replace(pod, nominated=order.node, assigned=order.mark))

    def clear_nomination(self, order: ClearNomination) -> None:
        if pod := self._pod(order.ticket):
            self.publish(replace(pod, nominated=""))

    def create_queue(self, order: CreateQueue) -> None:
        metadata = {"name": order.name, "uid": order.name, "resourceVersion": ""}
        self.publish(VolcanoQueue.read(order.manifest | {"metadata": metadata}))

    def evict(self, order: Evict) -> None:
        end = int(self._cluster.now) + GRACE_SECONDS
        for victim in order.victims:
            if pod := self._pod(victim.ticket):
                self.evicted.add(pod.key)
                heapq.heappush(self._endings, _Ending(end, pod.key))
                self.publish(replace(pod, deleted=pod.deleted or end))

    def record_assignment(self, order: RecordAssignment) -> None:
        pod = self._pod(order.ticket)
        if pod and (mark := order.mark.added_to(pod.assigned)) != pod.assigned:
            self.publish(replace(pod, assigned=mark))

    def release_claim(self, order: ReleaseClaim) -> None:
        if claim := self._view.facts(ResourceClaim).get(f"{ResourceClaim.kind()}/{order.uid}"):
            self._release(claim, {ticket.uid for ticket in order.pods})

    def free_claims(self) -> None:
        """Do as the claim controller does once pods are gone."""
        for path in sorted(self._view.claims.leaving):
            if claim := self._view.claims.states[path].claim:
                self._release(claim, set(claim.pods))

    def _release(self, claim: ResourceClaim, leaving: set[str]) -> None:
        staying = tuple(uid for uid in claim.pods if uid not in leaving)
        if claim.is_extended and not staying:
            self.publish(Gone(key=claim.key, version=""))
        else:
            self.publish(
                replace(claim, pods=staying, mark=None, allocation=claim.allocation if staying else None)
            )

    def _allocate(self, pod: Pod, ticket: Ticket, write: ClaimWrite) -> Pod:
        """The drivers have their devices ready at once. Return the pod as it is read once it is bound."""
        claim = self._view.facts(ResourceClaim).get(f"{ResourceClaim.kind()}/{write.uid}")
        if write.served:
            manifest = write.manifest(ticket)
            manifest["metadata"] |= {"uid": write.name, "resourceVersion": ""}
            claim, served = read_resource_claim(manifest), {each.resource for each in write.served}
            own = PodClaim(name=EXTENDED_RESOURCES, claim=write.name)
            pod = replace(without_resources(pod, served), claims=(*pod.claims, own))
        if claim:
            pods = tuple(sorted({*claim.pods, pod.uid}))
            self.publish(replace(claim, allocation=write.allocation, pods=pods, is_protected=True, mark=None))
        return pod

    def report(self, order: Report) -> None:
        pod = self._pod(order.ticket)
        if pod and not pod.node:
            self.publish(replace(pod, condition=order.condition, nominated=order.nominated))

    def save_usage(self, order: SaveUsage) -> None:
        saved = saved_usage(self._view)
        if order.follows(saved):
            self.publish(replace(saved or Usage(uid="new", name=USAGE_NAME, version=""), sums=order.sums))

    def tell_group(self, order: TellGroup) -> None:
        dialect = next(each for each in ALL_POD_GROUPS if each.kind() == order.kind)
        if group := self._view.facts(dialect).get(f"{order.kind}/{order.uid}"):
            self.publish(replace(group, progress=order.progress))

    def tell_queue(self, order: TellQueue) -> None:
        kind = QUEUE_KINDS[order.kind]
        if queue := self._view.facts(kind).get(f"{order.kind}/{order.uid}"):
            told = replace(queue.told, notice=order.notice)
            if order.status:
                status = kind.status_format.digest(order.status)
                told = replace(told, status=status, written_at=told.written_at + 1)
            self.publish(replace(queue, told=told))

    def unlock(self, order: Unlock) -> None:
        state = self._view.nodes.get(order.node)
        if state and state.node:
            self.publish(replace(state.node, lock=Lock()))

    def void(self, order: Void) -> None:
        pod = self._pod(order.ticket)
        if pod and not pod.node:
            annotations = pod.annotations | {
                keys.SETBACK: setback_note(order, pod.annotations, self._cluster.now)
            }
            annotations.pop(keys.MARK, None)
            self.publish(replace(pod, assigned=None, annotations=annotations))

    def warn_quota(self, order: WarnQuota) -> None:
        if quota := self._view.facts(Quota).get(f"{Quota.kind()}/{order.uid}"):
            self.publish(replace(quota, warning=order.warning))

    def _pod(self, ticket: Ticket) -> Pod | None:
        return self._view.pods.get(f"{Pod.kind()}/{ticket.uid}")
