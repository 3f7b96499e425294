"""Writes the annotations that hold what must outlive the ledger."""

from binders.context import Context
from runtime.kube import ApiError, Kube, node_path, pod_path
from schemas.fact import Json, annotations_of
from schemas.orders import Annotate

_TRIES = 5  # A node's lock comes and goes meanwhile.


async def annotate_object(context: Context, order: Annotate) -> None:
    is_pod = bool(order.namespace)
    path = pod_path(order.namespace, order.name) if is_pod else node_path(order.name)
    for _ in range(_TRIES):
        current = await context.kube.find(path)
        if current is None or current["metadata"]["uid"] != order.uid:
            return
        if annotations_of(current).get(order.key, "") != order.seen:
            return
        target = f"{path}/status" if is_pod else path
        if await write_annotation(context.kube, target, current, order.key, order.text):
            if order.reason:
                context.events.emit(
                    _reference(order), order.reason, "Scheduling", order.message, warning=True
                )
            return


async def write_annotation(kube: Kube, path: str, current: Json, key: str, text: str) -> bool:
    """Return False if the object has changed since it was read. An empty text removes the annotation."""
    metadata = {"resourceVersion": current["metadata"]["resourceVersion"], "annotations": {key: text or None}}
    try:
        await kube.patch(path, {"metadata": metadata})
    except ApiError as error:
        if error.status not in (404, 409):
            raise
        return False
    return True


def _reference(order: Annotate) -> Json:
    scope = {"kind": "Pod", "namespace": order.namespace} if order.namespace else {"kind": "Node"}
    return {"apiVersion": "v1", "name": order.name, "uid": order.uid, **scope}
