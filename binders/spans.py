"""The binder's part of a pod's trace: one span for each order."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

from runtime.tracing import Attributes, open_span, order_name, pod_attributes, tickets_of
from schemas.orders import Bind, Evict, Order, Report, Void

if TYPE_CHECKING:
    from opentelemetry.trace import SpanContext

    from runtime.tracer import Tracer


@contextmanager
def order_span(tracer: "Tracer", order: Order, headers: Mapping[str, str] | None) -> Iterator[None]:
    attributes, started, failure = _describe(order), time.time(), ""
    open_span.set(attributes)  # Each order has a task of its own.
    try:
        yield
    except Exception as error:
        failure = str(error) or type(error).__name__
        raise
    finally:
        if tracer.is_on():
            _write(tracer, order, headers, attributes, started, failure)


def _describe(order: Order) -> Attributes:
    attributes: Attributes = {}
    if isinstance(order, Bind | Void):
        attributes |= {"k8s.node.name": order.node, "allot.order": order.ticket.order}
    if isinstance(order, Void | Evict):
        attributes["allot.message"] = order.message
    if isinstance(order, Report):
        attributes |= {"allot.reason": order.condition.reason, "allot.message": order.condition.message}
    return attributes


def _write(
    tracer: "Tracer",
    order: Order,
    headers: Mapping[str, str] | None,
    attributes: Attributes,
    started: float,
    failure: str,
) -> None:
    """An eviction is written into the trace of the preemptor, and into that of each victim."""
    sent, during = tracer.parents(headers), (started, time.time())
    preemptor = order.preemptor if isinstance(order, Evict) else None
    links: dict[str, list[SpanContext]] = {}
    for ticket in tickets_of(order):
        root = tracer.root(ticket.uid)
        span = tracer.span(
            order_name(order),
            next((parent for parent in sent if parent.trace_id == root.trace_id), root),
            attributes | pod_attributes(ticket.namespace, ticket.name, ticket.uid),
            during,
            kind="CONSUMER",
            links=links,
            error=failure,
        )
        if ticket is preemptor:
            links = {"preemptor": [span]}
            attributes = attributes | {"allot.preemptor": f"{ticket.namespace}/{ticket.name}"}
