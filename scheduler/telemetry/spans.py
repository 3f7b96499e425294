"""The workers' part of a pod's trace: the ledger, the queue, each decision and its commit, and the orders."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from nats.aio.msg import Msg

from runtime.tracing import Attributes, Headers, Recent, order_name, pod_attributes, tickets_of
from runtime.tracing_setup import tracer_for
from scheduler.core.pending import waiting_pods
from scheduler.core.view.view import View
from scheduler.worker import Outcome, Worker
from schemas.gangs.membership import membership
from schemas.ledger import Entry, Table
from schemas.orders import Bind, Order
from schemas.pod import Condition, Pod
from schemas.seat import Seat

if TYPE_CHECKING:
    from opentelemetry.trace import SpanContext

    from runtime.tracer import Tracer


class _RoundTimes(NamedTuple):
    claimed: float
    committing: float
    ended: float


class _Sending(NamedTuple):
    order: str
    at: float


@contextmanager
def intake_spans(messages: Sequence[Msg]) -> Iterator[None]:
    tracer, started = tracer_for("scheduler"), time.time()
    yield
    if tracer and tracer.is_on():
        for message in messages:
            for parent in tracer.parents(message.headers):
                attributes: Attributes = {"allot.delivery": message.metadata.num_delivered}
                tracer.span("apply", parent, attributes, (started, time.time()), kind="CONSUMER")


def round_spans(worker: Worker) -> "RoundSpans | None":
    return RoundSpans(tracer, worker) if (tracer := tracer_for("scheduler")) else None


def order_spans(view: View) -> "OrderSpans | None":
    return OrderSpans(tracer, view) if (tracer := tracer_for("scheduler")) else None


class RoundSpans:
    def __init__(self, tracer: "Tracer", worker: Worker) -> None:
        self._tracer, self._name, self._view = tracer, worker.name, worker.mirror.view
        self._queued_at = Recent[float]()
        for pod in waiting_pods(self._view, list(self._view.pods)):
            self._queued_at[pod.key] = pod.created  # The best that is known after a restart.
        self._told = Recent[Condition]()
        worker.mirror.listeners.append(self._follow)

    def decided(self, outcome: Outcome, seconds: float) -> None:
        if not self._tracer.is_on():
            return
        view, ended, wait = self._view, time.time(), outcome.decision.wait
        times = _RoundTimes(ended - seconds, ended - outcome.commit_seconds, ended)
        seats = {
            key: (seat, number < outcome.accepted)
            for number, plan in enumerate(outcome.decision.plans)
            for key, seat in plan.seats.items()
            if seat and key in view.pods
        }
        condition = wait.condition if wait and wait.condition.reason and not outcome.conflicted else None
        # A shape is tried again at each event that could help it. Only a new reason is worth a span.
        waiting = waiting_pods(view, outcome.claim.keys) if condition else []
        news = [p.key for p in waiting if condition not in (p.condition, self._told.get(p.key))]
        pods = [view.pods[key] for key in dict.fromkeys([*seats, *news])]
        gang = self._gang(pods, times)
        for pod in pods:
            seat, accepted = seats.get(pod.key, (None, True))
            attributes = self._attributes(pod, seat, condition) | {"allot.worker": self._name}
            self._pod(pod, seat, accepted, attributes, gang, times)

    def _attributes(self, pod: Pod, seat: Seat | None, condition: Condition | None) -> Attributes:
        attributes = _named(pod) | {"allot.epoch": self._view.epoch, "allot.outcome": "waiting"}
        if member := membership(pod):
            attributes["allot.gang"] = member.gang.title
        if seat:
            shares = (f"{grant.card}: {grant.memory_mib} MiB, {grant.cores} cores" for grant in seat.grants)
            attributes |= {
                "allot.outcome": seat.stage.value,
                "k8s.node.name": seat.node,
                "allot.why": seat.why,
            }
            attributes["allot.cards"] = "; ".join(shares)
        if condition and not (seat and seat.in_now):
            self._told[pod.key] = condition
            attributes |= {"allot.reason": condition.reason, "allot.message": condition.message}
        return attributes

    def _pod(
        self,
        pod: Pod,
        seat: Seat | None,
        accepted: bool,
        attributes: Attributes,
        links: dict[str, list["SpanContext"]],
        times: _RoundTimes,
    ) -> None:
        tracer, root = self._tracer, self._tracer.root(pod.uid)
        if seat and accepted and seat.in_now:
            tracer.span("queue", root, {}, (self._queued_at.get(pod.key, pod.created), times.claimed))
        victims = [self._view.pods[key] for key in seat.victims if key in self._view.pods] if seat else []
        if victims:
            links = links | {"victim": [tracer.root(victim.uid) for victim in victims]}
        decision = tracer.span("decide", root, attributes, (times.claimed, times.ended), links=links)
        result: Attributes = {"allot.result": "accepted" if accepted else "conflict"}
        tracer.span("commit", decision, result, (times.committing, times.ended), kind="CLIENT")
        if not accepted:
            return
        for victim in victims:
            attributes = _named(victim) | {"allot.preemptor": pod.path}
            tracer.span("preempted", tracer.root(victim.uid), attributes, links={"preemptor": [decision]})

    def _gang(self, pods: list[Pod], times: _RoundTimes) -> dict[str, list["SpanContext"]]:
        """A gang has a trace of its own, with a span for each round that had news for its members."""
        if not pods or not (member := membership(pods[0])):
            return {}
        tracer, gang = self._tracer, member.gang
        members = [tracer.root(pod.uid) for pod in pods]
        span = tracer.span(
            "gang",
            tracer.root(gang.shape),
            {"allot.gang": gang.title, "k8s.namespace.name": gang.namespace},
            (times.claimed, times.ended),
            links={"member": members},
            top=True,
        )
        return {"gang": [span]}

    def _follow(self, entry: Entry) -> None:
        now = time.time()
        for change in entry.changes:
            key = change.key
            if (pod := self._view.pods.get(key)) is None or pod.node:
                self._queued_at.pop(key, None)
                self._told.pop(key, None)
            elif waiting_pods(self._view, [key]):
                lost_its_seat = change.table is Table.BOOKING and change.removes
                if lost_its_seat or key not in self._queued_at:
                    self._queued_at[key] = now


class OrderSpans:
    def __init__(self, tracer: "Tracer", view: View) -> None:
        self._tracer, self._view = tracer, view
        self._sent = Recent[_Sending]()  # Each pod's last bind order, by its uid.

    def sending(self, order: Order) -> Headers | None:
        tracer, tickets = self._tracer, tickets_of(order)
        if not (tickets and tracer.is_on()):
            return None
        root = tracer.root(tickets[0].uid)
        if isinstance(order, Bind) and order.locks:
            self._lock_wait(order, root)
        return tracer.headers([tracer.span(f"send {order_name(order)}", root, {}, kind="PRODUCER")])

    def _lock_wait(self, order: Bind, root: "SpanContext") -> None:
        """Add a span for the wait for the node's lock: since the reservation, or the order's last sending."""
        uid, now = order.ticket.uid, time.time()
        seat = self._view.seats.get(f"pod/{uid}")
        last = self._sent.pop(uid, _Sending(order="", at=now))
        since = seat.at if seat and last.order != order.ticket.order else last.at
        self._sent[uid] = _Sending(order.ticket.order, now)
        self._tracer.span("node lock", root, {"k8s.node.name": order.node}, (since, now))


def _named(pod: Pod) -> Attributes:
    return pod_attributes(pod.namespace, pod.name, pod.uid)
