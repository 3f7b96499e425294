"""Writes a Queue's status, and what is wrong with it."""

import time

from binders.context import Context
from runtime.kube import ApiError
from schemas import keys
from schemas.orders import TellQueue
from schemas.queues.dialects import QUEUE_KINDS
from schemas.queues.status import FIELD_MANAGER
from schemas.text import write_time


async def tell_queue(context: Context, order: TellQueue) -> None:
    kind = QUEUE_KINDS[order.kind]
    path = f"/apis/{kind.api}/{kind.plural}/{order.name}"
    raw = await context.kube.find(path)
    if raw is None or raw["metadata"]["uid"] != order.uid or kind.status_format.read(raw) != order.seen:
        return
    metadata = {"resourceVersion": raw["metadata"]["resourceVersion"]}
    try:
        if order.notice != order.seen.notice:
            notes = {"annotations": {keys.NOTICE: order.notice or None}}
            patched = await context.kube.patch(path, {"metadata": metadata | notes})
            metadata["resourceVersion"] = patched["resourceVersion"]
            if order.notice:
                regarding = {"apiVersion": kind.api, "kind": "Queue", "name": order.name, "uid": order.uid}
                reason = "BrokenQueue" if order.is_broken else "NotEnforced"
                context.events.emit(regarding, reason, "Scheduling", order.notice, warning=True)
        if order.status:
            status = kind.status_format.patch(order.status, raw.get("status") or {}, write_time(time.time()))
            body = {"metadata": metadata, "status": status}
            await context.kube.patch(f"{path}/status", body, fieldManager=FIELD_MANAGER)
    except ApiError as error:
        if error.status not in (404, 409):
            raise
