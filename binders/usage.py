"""Saves what the queues have used."""

from binders.context import Context
from runtime.kube import ApiError
from schemas.orders import SaveUsage
from schemas.queues.usage import USAGE_NAME, USAGES, read_usage, usage_manifest


async def save_usage(context: Context, order: SaveUsage) -> None:
    path, manifest = f"{USAGES}/{USAGE_NAME}", usage_manifest(order.sums)
    current = await context.kube.find(path)
    if not order.follows(read_usage(current) if current else None):
        return
    try:
        if current:
            await context.kube.request("PUT", path, current | {"spec": manifest["spec"]})
        else:
            await context.kube.post(USAGES, manifest)
    except ApiError as error:
        if error.status == 404 and not current:
            raise ApiError(404, "usage cannot be saved. Install the chart's CRD usages.allot.io") from None
        if error.status not in (404, 409):
            raise
