"""Takes HAMi's node lock, and clears one that nobody needs. In the ordinary course the plugin releases it."""

import logging
import time
from collections.abc import Sequence

from binders.context import Context
from binders.pods import find_pod, may_still_bind
from runtime.kube import JSON_PATCH, ApiError, Kube, node_path, pod_path
from schemas import keys
from schemas.fact import Json, annotations_of
from schemas.lock import Lock, LockTicket, Ticket, is_served, lock_values, read_lock
from schemas.orders import Unlock
from schemas.text import digest, to_json
from schemas.withdrawals import is_withdrawn

_TIME_LOCK_SECONDS = 120  # As in HAMi.

log = logging.getLogger(__name__)


def _pointer(key: str) -> str:
    return "/metadata/annotations/" + key.replace("/", "~1")


async def take_lock(kube: Kube, node: str, ticket: Ticket, wanted: Sequence[str] = (keys.NODE_LOCK,)) -> bool:
    """Return whether the order now holds the node's lock, and was not withdrawn before."""
    values = lock_values(ticket, time.time())
    beside = to_json(LockTicket(lock=values[keys.NODE_LOCK], ticket=ticket))
    annotations = {key: values[key] for key in wanted} | {keys.LOCK_TICKET: beside}
    free: list[Json] = [{"op": "test", "path": _pointer(key), "value": None} for key in values]
    adds = [{"op": "add", "path": _pointer(key), "value": text} for key, text in annotations.items()]
    if locked := await _patch_if(kube, node, [*free, *adds]):
        return not is_withdrawn(locked["annotations"], ticket)
    current = await kube.get(node_path(node))
    if is_withdrawn(annotations_of(current), ticket):
        return False
    if (lock := read_lock(annotations_of(current))).value:
        return lock.ticket == ticket
    # The test also fails on a lock that is an empty string, and on a node without any annotation.
    version = current["metadata"]["resourceVersion"]
    try:
        await kube.patch(
            node_path(node), {"metadata": {"resourceVersion": version, "annotations": annotations}}
        )
    except ApiError as error:
        if error.status != 409:
            raise
        return False
    return True


async def unlock(context: Context, order: Unlock) -> None:
    await clear_needless_lock(context, order.node, order)


async def clear_needless_lock(context: Context, node: str, order: Unlock | None = None) -> None:
    current = await context.kube.find(node_path(node))
    annotations = annotations_of(current) if current else {}
    lock = read_lock(annotations)
    age = order.age_seconds if order and order.lock == digest(lock.value) else 0
    is_barred = lock.ticket is not None and is_withdrawn(annotations, lock.ticket)
    if not lock.value or (not is_barred and await _is_needed(context, node, lock, age)):
        return
    # Both are tested, so that a lock taken since the read above is left alone.
    both = {lock.key, keys.LOCK_TICKET}
    if lock.ticket:
        both.update(key for key in keys.TIME_LOCKS if annotations.get(key) == lock.value.partition(",")[0])
    tests = [{"op": "test", "path": _pointer(key), "value": annotations.get(key)} for key in both]
    removals = [{"op": "remove", "path": _pointer(key)} for key in both if key in annotations]
    if await _patch_if(context.kube, node, [*tests, *removals]):
        log.info("cleared a node lock that nobody needs", extra={"node": node, "lock": lock.value})


async def _is_needed(context: Context, node: str, lock: Lock, age: float) -> bool:
    if lock.ticket:
        pod = await find_pod(context.kube, lock.ticket)
        return pod is not None and (may_still_bind(pod, lock.ticket) or _awaits_plugin(pod, node))
    expiry = _TIME_LOCK_SECONDS if lock.key == keys.TIME_LOCK else context.settings.lock_expiry_seconds
    if age > expiry:
        return False
    if not lock.pod:
        return True
    pod = await context.kube.find(pod_path(lock.namespace, lock.pod))
    return pod is not None and (not pod["spec"].get("nodeName") or _awaits_plugin(pod, node))


def _awaits_plugin(pod: Json, node: str) -> bool:
    served = is_served(annotations_of(pod))
    return pod["spec"].get("nodeName") == node and pod["status"].get("phase") == "Pending" and not served


async def _patch_if(kube: Kube, node: str, operations: list[Json]) -> Json | None:
    """Return the node's new metadata, or None if a test failed."""
    try:
        return await kube.patch(node_path(node), operations, JSON_PATCH)
    except ApiError as error:
        if error.status != 422:
            raise
        return None
