"""Tells a pod why it waits, and voids orders. Each write is conditional on the pod's version."""

import time

from binders.context import Context
from binders.event_recorder import pod_reference
from binders.locks import clear_needless_lock
from binders.pods import find_pod, may_still_bind
from binders.withdrawals import unlist, withdraw
from runtime.kube import STRATEGIC_PATCH, ApiError, pod_path
from schemas import keys
from schemas.decisions import SCHEDULER_ERROR
from schemas.fact import Json, annotations_of
from schemas.lock import Ticket
from schemas.orders import Report, Void
from schemas.pod import Condition, read_condition
from schemas.seat import next_setback, read_assigned, read_setback
from schemas.text import to_json, write_time


async def report(context: Context, order: Report) -> None:
    status = _status(order.condition, first=order.first) | {"nominatedNodeName": order.nominated or None}
    await _write(context, order.ticket, {"resourceVersion": order.ticket.version}, status, order.condition)


async def void(context: Context, order: Void) -> None:
    """Move the pod past every version at which the order could land. The resulting fact frees the room."""
    ticket = order.ticket
    pod = await find_pod(context.kube, ticket)
    if pod and may_still_bind(pod, ticket):
        try:
            await set_back(context, pod, ticket, order.message, order.node if order.avoid_node else "")
        except ApiError as error:
            # A marked pod's Binding may be on its way, and no node can stop that.
            if not error.refused or pod["metadata"]["resourceVersion"] != ticket.version:
                raise
            await withdraw(context, order)
    else:
        await unlist(context, order)
    await clear_needless_lock(context, order.node)


async def set_back(context: Context, pod: Json, ticket: Ticket, message: str, node: str) -> None:
    """Replace the pod's mark with a note of the failure, which keeps it off `node` for a growing while."""
    earlier = read_setback(ticket.uid, annotations_of(pod))
    setback = next_setback(earlier, ticket, message, node, context.clock.now())
    metadata = {
        "resourceVersion": pod["metadata"]["resourceVersion"],
        "annotations": {keys.MARK: None, keys.SETBACK: to_json(setback)},
        "labels": {keys.ASSIGNED_NODE: None},
    }
    condition = Condition(reason=SCHEDULER_ERROR, message=setback.message)
    status = _status(condition, first=not read_condition(pod["status"]).reason)
    is_marked = read_assigned(ticket.uid, pod["status"]) is not None
    if is_marked:
        status["conditions"].append({"type": keys.ASSIGNED, "$patch": "delete"})
    if "extendedResourceClaimStatus" in pod["status"]:
        status["extendedResourceClaimStatus"] = None
    try:
        await _write(context, ticket, metadata, status, condition)
    except ApiError as error:
        if is_marked or not error.refused:
            raise
        # Admission may deny the status alone. Any new version stops an order that has not marked its pod.
        await _write(context, ticket, metadata, None, condition)


def _status(condition: Condition, *, first: bool) -> Json:
    entry = {
        "type": "PodScheduled",
        "status": "False",
        "reason": condition.reason,
        "message": condition.message,
    }
    return {"conditions": [entry | {"lastTransitionTime": write_time(time.time())} if first else entry]}


async def _write(
    context: Context, ticket: Ticket, metadata: Json, status: Json | None, condition: Condition
) -> None:
    path, body = pod_path(ticket.namespace, ticket.name), {"metadata": {"uid": ticket.uid, **metadata}}
    if status:
        path, body = f"{path}/status", body | {"status": status}
    try:
        await context.kube.patch(path, body, STRATEGIC_PATCH)
    except ApiError as error:
        if error.status not in (404, 409):
            raise
    else:
        context.events.emit(
            pod_reference(ticket), "FailedScheduling", "Scheduling", condition.message, warning=True
        )
