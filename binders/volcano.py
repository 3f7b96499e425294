"""The writes that only Volcano's vGPU plugin and its controllers need."""

from binders.context import Context
from runtime.kube import ApiError, Kube, pod_path
from schemas import keys
from schemas.fact import annotations_of
from schemas.orders import CreateQueue
from schemas.queues.dialects import VolcanoQueue


async def withdraw_unclaimed_cards(kube: Kube, node: str) -> None:
    """The plugin serves the oldest pod that has cards left to claim, even one that the kubelet rejected.

    The next pod would get that pod's cards and limits.
    """
    past_admission = await kube.get(
        "/api/v1/pods", fieldSelector=f"spec.nodeName={node},status.phase!=Pending"
    )
    for pod in past_admission["items"]:
        if "," not in annotations_of(pod).get(keys.VOLCANO_TO_ALLOCATE, ""):
            continue
        meta, withdrawn = pod["metadata"], {keys.VOLCANO_TO_ALLOCATE: "", keys.VOLCANO_NODE: None}
        try:
            await kube.patch(
                pod_path(meta["namespace"], meta["name"]),
                {"metadata": {"uid": meta["uid"], "annotations": withdrawn}},
            )
        except ApiError as error:
            if error.status not in (404, 409):
                raise


async def create_queue(context: Context, order: CreateQueue) -> None:
    try:
        await context.kube.post(f"/apis/{VolcanoQueue.api}/{VolcanoQueue.plural}", order.manifest)
    except ApiError as error:
        if error.status not in (404, 409):
            raise
