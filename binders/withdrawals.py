"""Lists a void on the order's node while admission lets nothing be written on its pod."""

from collections.abc import Sequence

from msgspec.structs import replace

from binders.context import Context
from binders.event_recorder import pod_reference
from binders.notes import write_annotation
from binders.pods import find_pod
from runtime.kube import node_path
from schemas import keys
from schemas.fact import Json, annotations_of
from schemas.lock import read_lock
from schemas.orders import Void
from schemas.withdrawals import MOST_WITHDRAWALS, is_withdrawn, read_withdrawals, write_withdrawals


async def withdraw(context: Context, order: Void) -> None:
    """If this has no effect, the reservation stays, and the order comes again."""
    node, ticket = await context.kube.find(node_path(order.node)), order.ticket
    if node is None or is_withdrawn(annotations_of(node), ticket):
        return
    holder = read_lock(annotations_of(node)).ticket
    others = [each for each in read_withdrawals(annotations_of(node)) if each.ticket.uid != ticket.uid]
    # A copy of the order that has the lock is past the only place where it would see the list.
    if (holder and holder.uid == ticket.uid) or len(others) >= MOST_WITHDRAWALS:
        return
    # Read after the node: a copy could have bound the pod since, and its plugin have freed the lock.
    pod = await find_pod(context.kube, ticket)
    if pod is None or pod["metadata"]["resourceVersion"] != ticket.version:
        return
    listed = replace(order, message=order.message[:300], avoid_node=False)
    if await _write(context, node, [*others, listed]):
        context.events.emit(
            pod_reference(ticket), "FailedScheduling", "Scheduling", order.message, warning=True
        )


async def unlist(context: Context, order: Void) -> None:
    """Call it for an order that its pod has moved past."""
    node = await context.kube.find(node_path(order.node))
    listed = read_withdrawals(annotations_of(node)) if node else ()
    others = [each for each in listed if each.ticket != order.ticket]
    if node and len(others) < len(listed):
        await _write(context, node, others)


async def _write(context: Context, node: Json, voids: Sequence[Void]) -> bool:
    path = node_path(node["metadata"]["name"])
    return await write_annotation(context.kube, path, node, keys.WITHDRAWN, write_withdrawals(voids))
