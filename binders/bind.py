"""The bind: lock, mark, confirm, bind. Dropping or swapping a step allows an overbooking."""

import asyncio
import logging
import time

from prometheus_client import Counter

from binders.context import Context
from binders.event_recorder import pod_reference
from binders.locks import clear_needless_lock, take_lock
from binders.podgroups import outgrown
from binders.pods import find_pod, is_marked, may_still_bind
from binders.status import void
from runtime.kube import ApiError, pod_path
from runtime.tracing import annotate
from schemas import keys
from schemas.orders import Bind, Void
from schemas.text import to_json

_LONGEST_LABEL = 63
_TRIES = 5

BINDS = Counter("allot_binds_total", "Bind orders carried out, by result.", ["result"])
log = logging.getLogger(__name__)


async def bind(context: Context, order: Bind) -> None:
    """An error with an unknown outcome is raised: the reservation stays, and the order comes again."""
    try:
        result = await _bind(context, order)
    except ApiError as error:
        if not error.refused:
            raise
        result, message = "refused", f"binding to {order.node} was refused: {error.message}"
        await void(context, Void(ticket=order.ticket, node=order.node, message=message, avoid_node=True))
    BINDS.labels(result).inc()
    annotate("allot.result", result)
    if result == "bound":
        note = f"Successfully assigned {order.ticket.namespace}/{order.ticket.name} to {order.why}"
        context.events.emit(pod_reference(order.ticket), "Scheduled", "Binding", note)
    elif result == "outdated" and order.locks:
        await clear_needless_lock(context, order.node)
    log.debug("bind order", extra={"pod": order.ticket.name, "node": order.node, "result": result})


async def _bind(context: Context, order: Bind) -> str:
    if order.quorum and (change := await outgrown(context, order.ticket.namespace, order.quorum)):
        await asyncio.sleep(1)  # Until the group's event is in, the pod would only be reserved again.
        await void(context, Void(ticket=order.ticket, node=order.node, message=change))
        return "group_changed"
    if order.locks and not await take_lock(context.kube, order.node, order.ticket, order.locks):
        return "lock_busy"
    version = await _mark(context, order) if order.mark else order.ticket.version
    for _ in range(_TRIES):
        if version is None:
            break
        # The read must start after the mark: a new epoch then either lists the mark or is seen here.
        if not await context.epochs.confirm(order.epoch):
            return "old_epoch"
        if await _post_binding(context, order, version):
            return "bound"
        version = await _marked_version(context, order) if order.mark else None
    return "outdated"


async def _mark(context: Context, order: Bind) -> str | None:
    """Return the version at which the pod carries this order's mark, or None if it never will."""
    ticket = order.ticket
    metadata = {
        "uid": ticket.uid,
        "resourceVersion": ticket.version,
        "annotations": {keys.MARK: to_json(order.mark)},
        # HAMi's node monitor selects pods by this label, and a Binding does not copy labels.
        "labels": {keys.ASSIGNED_NODE: order.node if len(order.node) <= _LONGEST_LABEL else None},
    }
    try:
        marked = await context.kube.patch(pod_path(ticket.namespace, ticket.name), {"metadata": metadata})
    except ApiError as error:
        if error.status not in (404, 409):
            raise
        return await _marked_version(context, order)
    return str(marked["resourceVersion"])


async def _marked_version(context: Context, order: Bind) -> str | None:
    pod = await find_pod(context.kube, order.ticket)
    if pod and is_marked(pod, order.ticket) and may_still_bind(pod, order.ticket):
        return str(pod["metadata"]["resourceVersion"])
    return None


async def _post_binding(context: Context, order: Bind, version: str) -> bool:
    ticket, annotations = order.ticket, {keys.WHY: order.why, **order.annotations}
    if order.mark:
        now = str(int(time.time()))
        annotations |= {
            keys.ASSIGNED_NODE: order.node,
            keys.ASSIGNED_TIME: now,
            keys.BIND_TIME: now,
            keys.BIND_PHASE: "allocating",
        }
    metadata = {
        "name": ticket.name,
        "uid": ticket.uid,
        "resourceVersion": version,
        "annotations": annotations,
    }
    binding = {
        "apiVersion": "v1",
        "kind": "Binding",
        "metadata": metadata,
        "target": {"kind": "Node", "name": order.node},
    }
    try:
        await context.kube.post(f"{pod_path(ticket.namespace, ticket.name)}/binding", binding)
    except ApiError as error:
        if error.status not in (404, 409):
            raise
        return False
    return True
