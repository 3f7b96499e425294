"""What a pod, as it is at this moment, says about an order."""

from runtime.kube import Kube, pod_path
from schemas import keys
from schemas.fact import Json, annotations_of
from schemas.lock import Ticket
from schemas.seat import Mark, read_assigned, read_mark
from schemas.text import to_json

_LONGEST_LABEL = 63


async def find_pod(kube: Kube, ticket: Ticket) -> Json | None:
    """Return the ticket's pod, and never a namesake."""
    pod = await kube.find(pod_path(ticket.namespace, ticket.name))
    return pod if pod and pod["metadata"]["uid"] == ticket.uid else None


def mark_metadata(mark: Mark) -> Json:
    # HAMi's node monitor selects pods by this label, and a Binding does not copy labels.
    label = mark.node if mark.grants and len(mark.node) <= _LONGEST_LABEL else None
    return {"annotations": {keys.MARK: to_json(mark)}, "labels": {keys.ASSIGNED_NODE: label}}


def is_marked(pod: Json, ticket: Ticket) -> bool:
    """Say whether both copies of the mark name the order.

    An owner could put back the annotation of an order that was voided. A binder of release 0.1.0 voids
    an order by removing only the annotation.
    """
    return _marked_orders(pod, ticket.uid) == {ticket.order}


def may_still_bind(pod: Json, ticket: Ticket) -> bool:
    """Say whether any copy of the order, however long it has stalled, could yet bind the pod."""
    if pod["spec"].get("nodeName") or pod["metadata"].get("deletionTimestamp"):
        return False
    # One copy of the mark is enough: a binder of release 0.1.0 goes by the annotation.
    is_unchanged = pod["metadata"]["resourceVersion"] == ticket.version
    return is_unchanged or ticket.order in _marked_orders(pod, ticket.uid)


def _marked_orders(pod: Json, uid: str) -> set[str | None]:
    """Return the orders that the status and the annotation name, with None for a copy that is absent."""
    marks = (read_assigned(uid, pod["status"]), read_mark(uid, annotations_of(pod)))
    return {mark.order if mark else None for mark in marks}
