"""Gives a pod's ResourceClaims their devices, and takes them back.

A claim is marked before the epoch is confirmed, and allocated after, as a pod is marked and bound. Every
write is conditional on the claim's version, so any change of the claim stops a write that has stalled.
"""

import time
from collections.abc import Sequence

from binders.context import Context
from binders.pods import find_pod
from runtime.kube import STRATEGIC_PATCH, ApiError, Kube, pod_path
from schemas import keys
from schemas.dra.claims import FINALIZER, ResourceClaim, claim_url, read_resource_claim
from schemas.dra.writes import ClaimWrite, consumer
from schemas.fact import Json, annotations_of
from schemas.lock import Ticket
from schemas.orders import ReleaseClaim
from schemas.seat import read_assigned
from schemas.text import write_time

_TRIES = 8  # Pods that share a claim write it in turn.


class ClaimChangedError(Exception):
    """The claim can no longer get the devices that were chosen for it."""

    def __init__(self, write: ClaimWrite) -> None:
        super().__init__(f"resourceclaim {write.name} changed before the pod was bound")


async def mark_claims(kube: Kube, pod: Ticket, writes: Sequence[ClaimWrite]) -> list[str]:
    """Return for each claim the version at which the next write may find it as expected."""
    return [await _mark(kube, pod, write) if write.status else write.version for write in writes]


async def allocate_claims(
    kube: Kube, pod: Ticket, writes: Sequence[ClaimWrite], versions: Sequence[str]
) -> None:
    for write, version in zip(writes, versions, strict=True):
        await _allocate(kube, pod, write, version)


async def _mark(kube: Kube, pod: Ticket, write: ClaimWrite) -> str:
    """Return nothing if the claim has changed. It may have been by a repeat of this very write."""
    try:
        if write.uid:
            body = {"metadata": {"uid": write.uid, "resourceVersion": write.version, **write.marking(pod)}}
            metadata = await kube.patch(claim_url(write.claim), body, STRATEGIC_PATCH)
        else:
            collection = claim_url(write.claim).rpartition("/")[0]
            metadata = (await kube.post(collection, write.manifest(pod)))["metadata"]
    except ApiError as error:
        if error.status not in (404, 409):
            raise
        await _read(kube, write)  # It must be marked before the epoch is confirmed.
        return ""
    return str(metadata["resourceVersion"])


async def _read(kube: Kube, write: ClaimWrite) -> ResourceClaim:
    """Return the claim, if it has the chosen devices or is marked for them."""
    raw = await kube.find(claim_url(write.claim))
    claim = read_resource_claim(raw) if raw else None
    if claim is None or write.uid not in ("", claim.uid) or claim.deleting:
        raise ClaimChangedError(write)
    if claim.allocation:
        is_as_chosen = claim.allocation.has_same_devices(write.allocation)
    else:
        # A new epoch books what the mark says, and the claim's owner can edit that.
        is_as_chosen = bool(write.status) and write.is_announced_by(claim.mark)
    if not is_as_chosen:
        raise ClaimChangedError(write)
    return claim


async def _allocate(kube: Kube, pod: Ticket, write: ClaimWrite, version: str) -> None:
    needs_devices = bool(write.status)
    for _ in range(_TRIES):
        if not version:
            claim = await _read(kube, write)
            if pod.uid in claim.pods:
                return
            version, needs_devices = claim.version, claim.allocation is None
        status: Json = {"reservedFor": [consumer(pod)]}  # The patch adds it to those that there are.
        if needs_devices:
            status["allocation"] = _stamped(write)
        if await _patch(kube, f"{claim_url(write.claim)}/status", version, {"status": status}):
            return
        version = ""
    raise ApiError(0, f"resourceclaim {write.claim} keeps changing")


def _stamped(write: ClaimWrite) -> Json:
    has_conditions = any(result.conditions for result in write.allocation.results)
    return write.status | {"allocationTimestamp": write_time(time.time())} if has_conditions else write.status


async def _patch(kube: Kube, path: str, version: str, body: Json) -> str:
    """Return the new version, or nothing if the object has changed or is gone."""
    metadata = body.get("metadata", {}) | {"resourceVersion": version}
    try:
        return str(
            (await kube.patch(path, body | {"metadata": metadata}, STRATEGIC_PATCH))["resourceVersion"]
        )
    except ApiError as error:
        if error.status not in (404, 409):
            raise
        return ""


async def release_claim(context: Context, order: ReleaseClaim) -> None:
    """The pods go first: a Binding that landed later would leave its pod without devices."""
    kube, url = context.kube, claim_url(order.claim)
    raw = await kube.find(url)
    if raw is None or (raw["metadata"]["uid"], raw["metadata"]["resourceVersion"]) != (
        order.uid,
        order.version,
    ):
        return
    for ticket in order.pods:
        if not await _stop_binding(kube, ticket, order.version):
            return
    status, version = raw.get("status") or {}, order.version
    leaving = {ticket.uid for ticket in order.pods}
    if order.deletes and (claim := read_resource_claim(raw)).owner in claim.pods:
        leaving.add(claim.owner)  # It may be bound by now, with another claim.
    staying = [each for each in status.get("reservedFor") or () if each["uid"] not in leaving]
    # Devices that somebody else allocated stay with the claim.
    frees = not staying and (keys.MARK in annotations_of(raw) or not status.get("allocation"))
    if leaving:
        change: Json = {"reservedFor": [{"uid": uid, "$patch": "delete"} for uid in sorted(leaving)]}
        change |= {"allocation": None, "devices": None} if frees else {}
        version = await _patch(kube, f"{url}/status", version, {"status": change})
    if version and frees:
        annotations = {keys.MARK: None, keys.RELEASED: order.version}
        metadata = {"annotations": annotations, "$deleteFromPrimitiveList/finalizers": [FINALIZER]}
        if await _patch(kube, url, version, {"metadata": metadata}) and order.deletes:
            await _delete(kube, url, order.uid)


async def _stop_binding(kube: Kube, ticket: Ticket, occasion: str) -> bool:
    """Move a pod past the version that any Binding names. Return False if one has landed, or still may."""
    pod = await find_pod(kube, ticket)
    if pod is None:
        return True
    if pod["spec"].get("nodeName") or read_assigned(ticket.uid, pod["status"]):
        return False
    path, note = (
        f"{pod_path(ticket.namespace, ticket.name)}/status",
        {"annotations": {keys.RELEASED: occasion}},
    )
    return bool(await _patch(kube, path, pod["metadata"]["resourceVersion"], {"metadata": note}))


async def _delete(kube: Kube, url: str, uid: str) -> None:
    try:
        await kube.request("DELETE", url, {"preconditions": {"uid": uid}})
    except ApiError as error:
        if error.status not in (404, 409):
            raise
