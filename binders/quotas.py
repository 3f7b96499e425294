"""Writes on a quota what is doubtful in it."""

from binders.context import Context
from runtime.kube import ApiError
from schemas.orders import WarnQuota
from schemas.quota import WARNING


async def warn_quota(context: Context, order: WarnQuota) -> None:
    # Through the status route, whose rights do not reach the quota's spec.
    path = f"/api/v1/namespaces/{order.namespace}/resourcequotas/{order.name}/status"
    metadata = {"uid": order.uid, "annotations": {WARNING: order.warning or None}}
    try:
        await context.kube.patch(path, {"metadata": metadata})
    except ApiError as error:
        if error.status not in (404, 409):
            raise
        return
    if order.warning:
        names = {"namespace": order.namespace, "name": order.name, "uid": order.uid}
        regarding = {"apiVersion": "v1", "kind": "ResourceQuota", **names}
        context.events.emit(regarding, "DoubtfulLimit", "Reading", order.warning, warning=True)
