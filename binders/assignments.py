"""Records the assignment of a pod that is already bound."""

from binders.context import Context
from binders.pods import find_pod
from runtime.kube import STRATEGIC_PATCH, ApiError, pod_path
from schemas.orders import RecordAssignment
from schemas.seat import assigned_condition, read_assigned


async def record_assignment(context: Context, order: RecordAssignment) -> None:
    ticket = order.ticket
    pod = await find_pod(context.kube, ticket)
    if pod is None:
        return
    earlier = read_assigned(ticket.uid, pod["status"])
    mark = order.mark.added_to(earlier)
    if mark == earlier:
        return
    body = {
        "metadata": {"uid": ticket.uid, "resourceVersion": pod["metadata"]["resourceVersion"]},
        "status": {"conditions": [assigned_condition(mark)]},
    }
    try:
        await context.kube.patch(f"{pod_path(ticket.namespace, ticket.name)}/status", body, STRATEGIC_PATCH)
    except ApiError as error:
        if error.status not in (404, 409):
            raise
