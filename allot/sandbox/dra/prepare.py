"""What a simulated node checks before it runs a pod with claims. A real one would let the pod hang."""

from collections.abc import Iterable

from allot.sandbox.dra.manifests import SLICES
from allot.sandbox.dra.usage import Inventory, device_id, reserved_for, results_of
from allot.sandbox.node_checks import RejectionError
from runtime.kube import Kube
from schemas.dra.claims import claim_url
from schemas.fact import Json

_REASON = "FailedPrepareDynamicResources"
_NVIDIA_GPU, _BY_CLASS_NAME = "nvidia.com/gpu", "deviceclass.resource.kubernetes.io/"


def claim_names(pod: Json) -> list[str]:
    """Name the pod's claims: those that it names, those made from templates, and that of its limits."""
    status = pod["status"]
    entries = [*pod["spec"].get("resourceClaims", ()), *status.get("resourceClaimStatuses", ())]
    entries.append(status.get("extendedResourceClaimStatus", {}))
    return [each["resourceClaimName"] for each in entries if "resourceClaimName" in each]


async def read_claims(kube: Kube, pod: Json) -> list[Json]:
    """Return those of the pod's claims that exist."""
    claims = [
        await kube.find(claim_url(f"{pod['metadata']['namespace']}/{name}")) for name in claim_names(pod)
    ]
    return [claim for claim in claims if claim]


async def prepare(kube: Kube, node: Json, pod: Json, claims: list[Json], in_use: Iterable[Json]) -> None:
    """Raise RejectionError unless the pod's claims are its own to use, beside those of the node's pods."""
    name = node["metadata"]["name"]
    unserved = _unserved_limits(node, pod)
    if not (unserved or claim_names(pod) or "resourceClaims" in pod["spec"]):
        return
    slices = (await kube.get(SLICES, fieldSelector=f"spec.nodeName={name}"))["items"]
    if unserved and slices:
        raise RejectionError(_REASON, f"neither a claim nor a device plugin serves {unserved[0]}")
    slices += (await kube.get(SLICES, fieldSelector="spec.nodeName="))["items"]
    distinct = {claim["metadata"]["uid"]: claim for claim in (*in_use, *claims)}
    faults = [*_missing(pod, claims), *Inventory(slices).faults(distinct.values())]
    faults += (fault for claim in claims for fault in _unready(claim, pod))
    if faults:
        raise RejectionError(_REASON, faults[0])


def _unserved_limits(node: Json, pod: Json) -> list[str]:
    mappings = pod["status"].get("extendedResourceClaimStatus", {}).get("requestMappings", ())
    mapped = {(each["containerName"], each["resourceName"]) for each in mappings}
    return [
        resource
        for container in (*pod["spec"].get("initContainers", ()), *pod["spec"]["containers"])
        for resource, amount in container.get("resources", {}).get("limits", {}).items()
        if (resource == _NVIDIA_GPU or resource.startswith(_BY_CLASS_NAME)) and amount != "0"
        if resource not in node["status"]["allocatable"] and (container["name"], resource) not in mapped
    ]


def _missing(pod: Json, claims: list[Json]) -> list[str]:
    made = {each["name"] for each in pod["status"].get("resourceClaimStatuses", ())}
    unmade = [
        f"the claim {each['name']} is not made yet"
        for each in pod["spec"].get("resourceClaims", ())
        if "resourceClaimTemplateName" in each and each["name"] not in made
    ]
    found = {claim["metadata"]["name"] for claim in claims}
    return unmade + [f"the claim {name} does not exist" for name in claim_names(pod) if name not in found]


def _unready(claim: Json, pod: Json) -> list[str]:
    name = claim["metadata"]["name"]
    if "allocation" not in claim["status"]:
        return [f"the claim {name} is not allocated"]
    if pod["metadata"]["uid"] not in reserved_for(claim):
        return [f"the claim {name} is not reserved for the pod"]
    met = {
        (device_id(status), condition["type"])
        for status in claim["status"].get("devices", ())
        for condition in status.get("conditions") or ()
        if condition["status"] == "True"
    }
    return [
        f"{device_id(result)} is not {condition} yet"
        for result in results_of(claim)
        for condition in result.get("bindingConditions", ())
        if (device_id(result), condition) not in met
    ]
