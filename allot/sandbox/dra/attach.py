"""A stand-in for a driver that attaches allocated devices, and reports that by their binding conditions."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import suppress

from allot.sandbox.dra.manifests import CLAIMS
from allot.sandbox.dra.usage import results_of
from runtime.health import Backoff
from runtime.kube import ApiError, Kube
from schemas.dra.claims import claim_url
from schemas.fact import Json, annotations_of
from schemas.text import write_time

# On a claim: how long its devices take to attach, and the pool in which that fails.
ATTACH_SECONDS = "allot.io/simulated-attach-seconds"
FAILING_POOL = "allot.io/simulated-attach-failure"


async def attach_devices(kube: Kube) -> None:
    backoff = Backoff()
    attaching: dict[str, asyncio.Task[None]] = {}  # By the claim's UID.
    try:
        while True:
            with suppress(ApiError):
                async for claim in _versions_of_claims(kube):
                    uid = claim["metadata"]["uid"]
                    if outdated := attaching.pop(uid, None):
                        outdated.cancel()
                    if _is_waiting(claim):
                        attaching[uid] = asyncio.create_task(_attach(kube, claim))
            await backoff.wait()
    finally:
        for task in attaching.values():
            task.cancel()


async def _versions_of_claims(kube: Kube) -> AsyncIterator[Json]:
    listed = await kube.get(CLAIMS)
    for claim in listed["items"]:
        yield claim
    async for events in kube.watch(CLAIMS, listed["metadata"]["resourceVersion"]):
        for event in events:
            if event["type"] in ("ADDED", "MODIFIED"):
                yield event["object"]


def _is_waiting(claim: Json) -> bool:
    has_conditions = any("bindingConditions" in result for result in results_of(claim))
    return has_conditions and not claim["status"].get("devices")


async def _attach(kube: Kube, claim: Json) -> None:
    meta, notes = claim["metadata"], annotations_of(claim)
    await asyncio.sleep(float(notes.get(ATTACH_SECONDS, 0)))
    true = {"status": "True", "reason": "Simulated", "lastTransitionTime": write_time(time.time())}
    statuses = []
    for result in results_of(claim):
        fails = result["pool"] == notes.get(FAILING_POOL)
        if types := result.get("bindingFailureConditions" if fails else "bindingConditions"):
            status = {key: result[key] for key in ("driver", "pool", "device", "shareID") if key in result}
            statuses.append(status | {"conditions": [{"type": each, **true} for each in types]})
    body = {"metadata": {"resourceVersion": meta["resourceVersion"]}, "status": {"devices": statuses}}
    with suppress(ApiError):  # A claim that has changed comes again.
        await kube.patch(claim_url(f"{meta['namespace']}/{meta['name']}") + "/status", body)
