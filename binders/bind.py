"""The bind: lock, mark, confirm, bind. Dropping or swapping a step allows an overbooking."""

import asyncio
import logging
import time

from msgspec.structs import replace
from prometheus_client import Counter

from binders.context import Context
from binders.event_recorder import pod_reference
from binders.locks import clear_needless_lock, take_lock
from binders.podgroups import outgrown
from binders.pods import find_pod, is_marked, mark_metadata, may_still_bind
from binders.resource_claims import ClaimChangedError, allocate_claims, mark_claims
from binders.status import set_back, void
from binders.volcano import withdraw_unclaimed_cards
from runtime.kube import MERGE_PATCH, STRATEGIC_PATCH, ApiError, pod_path
from runtime.tracing import annotate
from schemas import keys
from schemas.dra.writes import extended_status
from schemas.fact import annotations_of
from schemas.lock import Ticket
from schemas.orders import Bind, Void
from schemas.seat import Mark, assigned_condition, read_assigned, read_setback

_TRIES = 5
_DRY_RUN = {"dryRun": "All"}

BINDS = Counter("allot_binds_total", "Bind orders carried out, by result.", ["result"])
log = logging.getLogger(__name__)


async def bind(context: Context, order: Bind) -> None:
    """An error with an unknown outcome is raised: the reservation stays, and the order comes again."""
    try:
        result = await _bind(context, order)
    except ApiError as error:
        if not error.refused:
            raise
        result = "refused"
        await void(context, _void_for(order, order.ticket, error))
    except ClaimChangedError as change:
        result = "claim_changed"
        await void(context, Void(ticket=order.ticket, node=order.node, message=str(change)))
    BINDS.labels(result).inc()
    annotate("allot.result", result)
    if result == "bound":
        note = (
            f"Successfully assigned {order.ticket.namespace}/{order.ticket.name} to {order.note or order.why}"
        )
        context.events.emit(pod_reference(order.ticket), "Scheduled", "Binding", note)
    elif result == "outdated" and order.locks:
        await clear_needless_lock(context, order.node)
    log.debug("bind order", extra={"pod": order.ticket.name, "node": order.node, "result": result})


async def would_bind(context: Context, order: Bind) -> bool:
    """Try each write to the pod in a dry run. A refusal sets the pod back, as that of a real bind does."""
    pod = await find_pod(context.kube, order.ticket)
    if pod is None:
        return False
    if pod["spec"].get("nodeName"):
        return True
    setback = read_setback(order.ticket.uid, annotations_of(pod))
    if setback and setback.evicts_from > context.clock.now():
        return False
    try:
        if order.mark and order.is_updated_by_plugin:
            await _takes_updates(context, order, order.mark)
        if order.mark:
            await _takes_mark(context, order, order.mark)
        await _post_binding(context, order, None)
    except ApiError as error:
        if not error.refused:
            raise
        ticket = replace(order.ticket, version=pod["metadata"]["resourceVersion"])
        if not read_assigned(ticket.uid, pod["status"]):  # That mark is another order's to void.
            await void(context, _void_for(order, ticket, error))
        return False
    return True


def _void_for(order: Bind, ticket: Ticket, refusal: ApiError) -> Void:
    message = f"binding to {order.node} was refused: {refusal.message}"
    return Void(ticket=ticket, node=order.node, message=message, avoid_node=True)


async def _bind(context: Context, order: Bind) -> str:
    if await context.pauses.stop_binds():
        return "paused"
    if order.quorum and (change := await outgrown(context, order.ticket.namespace, order.quorum)):
        await asyncio.sleep(1)  # Until the group's event is in, the pod would only be reserved again.
        await void(context, Void(ticket=order.ticket, node=order.node, message=change))
        return "group_changed"
    if order.mark and order.is_updated_by_plugin and not await _takes_updates(context, order, order.mark):
        return "outdated"
    if order.locks and not await take_lock(context.kube, order.node, order.ticket, order.locks):
        return "lock_busy"
    if keys.VOLCANO_LOCK in order.locks:
        await withdraw_unclaimed_cards(context.kube, order.node)
    claim_versions = await mark_claims(context.kube, order.ticket, order.claims)
    version = await _mark(context, order, order.mark) if order.mark else order.ticket.version
    for _ in range(_TRIES):
        if version is None:
            break
        if not await _is_in_force(context, order, version):
            return "old_epoch"
        await allocate_claims(context.kube, order.ticket, order.claims, claim_versions)
        if order.only_allocates:
            return "allocated"
        if await _post_binding(context, order, version):
            return "bound"
        version = await _marked_version(context, order)  # One that waited for volumes is marked too.
    return "outdated"


async def _is_in_force(context: Context, order: Bind, version: str) -> bool:
    """The read must start after the mark: a new epoch then either lists the mark or is seen here.

    No list shows an order without a mark, so for that a read proves no more than the watch.
    """
    is_unmarked = not (order.mark or order.claims) and version == order.ticket.version
    if is_unmarked and context.epochs.seems_current(order.epoch):
        return True
    return await context.epochs.confirm(order.epoch)


async def _takes_updates(context: Context, order: Bind, mark: Mark) -> bool:
    """Raise the refusal if admission lets nobody update the pod. Its plugin must, and would fail it for good.

    The mark cannot find that out, since it is written through the status. Return False if the pod is gone.
    """
    path, body = pod_path(order.ticket.namespace, order.ticket.name), {"metadata": mark_metadata(mark)}
    try:
        await context.kube.patch(path, body, MERGE_PATCH, **_DRY_RUN)
    except ApiError as error:
        if error.status != 404:
            raise
        return False
    return True


async def _takes_mark(context: Context, order: Bind, mark: Mark) -> None:
    path = f"{pod_path(order.ticket.namespace, order.ticket.name)}/status"
    body = {"metadata": mark_metadata(mark), "status": {"conditions": [assigned_condition(mark)]}}
    await context.kube.patch(path, body, STRATEGIC_PATCH, **_DRY_RUN)


async def _mark(context: Context, order: Bind, mark: Mark) -> str | None:
    """Return the version at which the pod carries this order's mark, or None if it never will."""
    ticket = order.ticket
    body = {
        "metadata": {"uid": ticket.uid, "resourceVersion": ticket.version, **mark_metadata(mark)},
        "status": {"conditions": [assigned_condition(mark)], **extended_status(order.claims)},
    }
    try:
        path = f"{pod_path(ticket.namespace, ticket.name)}/status"
        marked = await context.kube.patch(path, body, STRATEGIC_PATCH)
    except ApiError as error:
        if error.status not in (404, 409):
            raise
        return await _marked_version(context, order)
    return str(marked["resourceVersion"])


async def _marked_version(context: Context, order: Bind) -> str | None:
    pod = await find_pod(context.kube, order.ticket)
    if pod is None or not may_still_bind(pod, order.ticket):
        return None
    if is_marked(pod, order.ticket):
        return str(pod["metadata"]["resourceVersion"])
    # Only one copy of the mark names the order. It keeps the room booked, and no repeat could bind the pod.
    message = "an earlier attempt was withdrawn, and the pod is being placed again"
    await set_back(context, pod, order.ticket, message, "")
    return None


async def _post_binding(context: Context, order: Bind, version: str | None) -> bool:
    """Without a version, it is a dry run."""
    ticket, annotations = order.ticket, {keys.WHY: order.why, **order.annotations}
    if order.has_devices:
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
        path = f"{pod_path(ticket.namespace, ticket.name)}/binding"
        await context.kube.request("POST", path, binding, query=None if version else _DRY_RUN)
    except ApiError as error:
        if error.status not in (404, 409):
            raise
        return False
    return True
