"""What Kubernetes itself has on one pod. It needs no rights beyond that pod's namespace."""

from urllib.parse import quote

from allot.reports.devices import awaited_conditions, claimed_device
from allot.reports.why import Explanation, portions
from runtime.kube import ApiError, Kube, pod_path
from scheduler.core.view.claims import claim_paths
from schemas import keys
from schemas.dra.claims import claim_url, read_resource_claim
from schemas.evictions import read_eviction_note
from schemas.fact import Json
from schemas.pod import read_pod
from schemas.text import read_time, write_time


async def as_recorded(kube: Kube, namespace: str, name: str) -> Explanation | None:
    """Return what Allot last wrote on the pod or, if that is gone, who evicted it."""
    namespace, name = quote(namespace, safe=""), quote(name, safe="")
    raw = await _find(kube, pod_path(namespace, name))
    return await _from_pod(kube, raw) if raw else await _from_events(kube, namespace, name)


async def _from_pod(kube: Kube, raw: Json) -> Explanation:
    phase = raw["status"].get("phase")
    pod = read_pod(raw | {"status": raw["status"] | {"phase": "Running"}}, keys.WRITTEN_BY_ALLOT)
    assert pod
    if phase in ("Succeeded", "Failed"):
        state = "finished"
    elif pod.deleted is not None:
        state = "terminating"
    else:
        state = "bound" if pod.node else "gated" if pod.gated else "pending"
    placed = pod.annotations.get(keys.WHY) or f"Allot did not place it; its scheduler is {pod.scheduler}."
    waits = pod.condition.message or f"Its scheduler, {pod.scheduler}, has said nothing yet."
    found = {path: await _find(kube, claim_url(path)) for path in claim_paths(pod)}
    claims = [read_resource_claim(each) for each in found.values() if each]
    note = read_eviction_note(pod)
    return Explanation(
        pod=pod.path,
        uid=pod.uid,
        state=state,
        message=placed if pod.node else awaited_conditions(pod, claims) or waits,
        reason=pod.condition.reason,
        node=pod.node,
        cards=portions(pod, pod.recorded_grants),
        devices=[
            claimed_device(claim.path, result)
            for claim in claims
            if claim.allocation and pod.uid in claim.pods
            for result in claim.allocation.results
        ],
        notes=[
            f"resourceclaim {path} does not exist, or this kubeconfig may not get it."
            for path, each in found.items()
            if not each
        ],
        preemption=note.message if note and not note.refusal else "",
    )


async def _from_events(kube: Kube, namespace: str, name: str) -> Explanation | None:
    selector = quote(f"involvedObject.kind=Pod,involvedObject.name={name},reportingComponent=allot")
    listed = await _find(kube, f"/api/v1/namespaces/{namespace}/events?fieldSelector={selector}")
    events = (each for each in (listed["items"] if listed else ()) if each.get("action") == "Evicting")
    last = max(
        (each for each in events if each["type"] == "Normal"),
        key=lambda each: each["eventTime"],
        default=None,
    )
    if last is None:
        return None
    return Explanation(
        pod=f"{namespace}/{name}",
        uid=last["involvedObject"]["uid"],
        state="evicted",
        message=f"Allot evicted it at {write_time(read_time(last['eventTime']) or 0)}.",
        reason=last["reason"],
        preemption=last["message"],
    )


async def _find(kube: Kube, path: str) -> Json | None:
    try:
        return await kube.find(path)
    except ApiError as error:
        if not error.refused:
            raise
        return None
