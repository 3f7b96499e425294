"""Tells Kubernetes which volume or node was chosen for an unbound claim, and nominates its pod."""

from binders.context import Context
from binders.event_recorder import pod_reference
from binders.pods import find_pod, mark_metadata, may_still_bind
from binders.status import void
from runtime.kube import STRATEGIC_PATCH, ApiError, Kube, pod_path
from schemas.fact import Json, annotations_of
from schemas.lock import Ticket
from schemas.orders import ClaimVolumes, Void
from schemas.seat import Mark, VolumeChoice, assigned_condition
from schemas.storage import BOUND_BY_CONTROLLER, SELECTED_NODE, name_claim


async def claim_volumes(context: Context, order: ClaimVolumes) -> None:
    """Each write is conditional, and never replaces another's choice. Facts show what came of it."""
    pod = await find_pod(context.kube, order.ticket)
    if not (pod and may_still_bind(pod, order.ticket) and await context.epochs.confirm(order.epoch)):
        return
    if order.mark and pod["metadata"]["resourceVersion"] == order.ticket.version:
        await _nominate(context.kube, order.ticket, order.mark)
    for choice in order.choices:
        try:
            written = await _write(context.kube, choice, choice.made_for or order.node)
        except ApiError as error:
            if not error.refused or error.status in (404, 409):
                raise
            message = f"{name_claim(choice.claim)} could not be given a volume: {error.message}"
            await void(context, Void(ticket=order.ticket, node=order.node, message=message, avoid_node=True))
            return
        if written:
            note = f"Keeping room on {order.node} until {name_claim(choice.claim)} is bound"
            context.events.emit(pod_reference(order.ticket), "WaitingForVolume", "Binding", note)


async def _nominate(kube: Kube, ticket: Ticket, mark: Mark) -> None:
    """Tell node autoscalers where the pod will go. Without the mark, the write would end its reservation."""
    body = {
        "metadata": {"uid": ticket.uid, "resourceVersion": ticket.version, **mark_metadata(mark)},
        "status": {"nominatedNodeName": mark.node, "conditions": [assigned_condition(mark)]},
    }
    try:
        await kube.patch(f"{pod_path(ticket.namespace, ticket.name)}/status", body, STRATEGIC_PATCH)
    except ApiError as error:
        # The pod has changed, or admission denies the write. Neither is a reason to hold up its volumes.
        if not error.refused:
            raise


async def _write(kube: Kube, choice: VolumeChoice, node: str) -> bool:
    namespace, _, name = choice.claim.partition("/")
    path = f"/api/v1/namespaces/{namespace}/persistentvolumeclaims/{name}"
    claim = await kube.find(path)
    if claim is None or claim["spec"].get("volumeName") or annotations_of(claim).get(SELECTED_NODE):
        return False
    if not choice.volume:
        await kube.patch(path, _annotated(claim, {SELECTED_NODE: node}))
        return True
    path = f"/api/v1/persistentvolumes/{choice.volume}"
    volume = await kube.find(path)
    if volume is None or volume["spec"].get("claimRef"):
        return False
    reference = {key: claim["metadata"][key] for key in ("namespace", "name", "uid", "resourceVersion")}
    spec = {"claimRef": {"apiVersion": "v1", "kind": "PersistentVolumeClaim", **reference}}
    await kube.patch(path, _annotated(volume, {BOUND_BY_CONTROLLER: "yes"}) | {"spec": spec})
    return True


def _annotated(current: Json, annotations: dict[str, str]) -> Json:
    return {
        "metadata": {"resourceVersion": current["metadata"]["resourceVersion"], "annotations": annotations}
    }
