"""What a pod, as it is at this moment, says about an order."""

from runtime.kube import Kube, pod_path
from schemas.fact import Json, annotations_of
from schemas.lock import Ticket
from schemas.seat import read_assigned, read_mark


async def find_pod(kube: Kube, ticket: Ticket) -> Json | None:
    """Return the ticket's pod, and never a namesake."""
    pod = await kube.find(pod_path(ticket.namespace, ticket.name))
    return pod if pod and pod["metadata"]["uid"] == ticket.uid else None


def is_marked(pod: Json, ticket: Ticket) -> bool:
    """Only the status is believed: an owner could put back the annotation of an order that was voided."""
    mark = read_assigned(ticket.uid, pod["status"])
    return mark is not None and mark.order == ticket.order


def may_still_bind(pod: Json, ticket: Ticket) -> bool:
    """Say whether any copy of the order, however long it has stalled, could yet bind the pod."""
    if pod["spec"].get("nodeName") or pod["metadata"].get("deletionTimestamp"):
        return False
    if pod["metadata"]["resourceVersion"] == ticket.version or is_marked(pod, ticket):
        return True
    # A binder of release 0.1.0 goes by the annotation.
    annotated = read_mark(ticket.uid, annotations_of(pod))
    return annotated is not None and annotated.order == ticket.order
