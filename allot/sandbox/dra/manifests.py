"""Manifests of slices, classes, claims and templates, whatever the driver."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from schemas.fact import Json

API = "resource.k8s.io/v1"
CLASSES, SLICES, CLAIMS = (
    f"/apis/{API}/{each}" for each in ("deviceclasses", "resourceslices", "resourceclaims")
)
FINALIZER = "resource.kubernetes.io/delete-protection"


class Version(NamedTuple):
    text: str


Attribute = str | int | bool | Version


def device(
    name: str,
    attributes: Mapping[str, Attribute] | None = None,
    capacity: Mapping[str, object] | None = None,
    **fields: object,
) -> Json:
    """A capacity is a quantity, or the whole entry with its `requestPolicy`."""
    return {
        "name": name,
        "attributes": {key: _attribute(value) for key, value in (attributes or {}).items()},
        "capacity": amounts(capacity or {}),
        **fields,
    }


def _attribute(value: Attribute) -> Json:
    if isinstance(value, Version):
        return {"version": value.text}
    return {{str: "string", int: "int", bool: "bool"}[type(value)]: value}


def amounts(quantities: Mapping[str, object]) -> Json:
    """Write capacities or counters."""
    return {key: each if isinstance(each, dict) else {"value": str(each)} for key, each in quantities.items()}


def slice_manifest(
    driver: str,
    pool: str,
    devices: Sequence[Json],
    *,
    part: int = 0,
    parts: int = 1,
    generation: int = 1,
    **spec: object,
) -> Json:
    """The slice is local to the node that the pool is named after, unless `spec` says who reaches it."""
    if not spec.keys() & {"nodeName", "nodeSelector", "allNodes", "perDeviceNodeSelection"}:
        spec["nodeName"] = pool
    spec["pool"] = {"name": pool, "generation": generation, "resourceSliceCount": parts}
    return {
        "apiVersion": API,
        "kind": "ResourceSlice",
        "metadata": {"name": f"{pool}-{driver}-{generation}-{part}"},
        "spec": {"driver": driver, "devices": list(devices), **spec},
    }


def class_manifest(name: str, *selectors: str, **spec: object) -> Json:
    spec["selectors"] = _selectors(selectors)
    return {"apiVersion": API, "kind": "DeviceClass", "metadata": {"name": name}, "spec": spec}


def _selectors(expressions: Sequence[str]) -> list[Json]:
    return [{"cel": {"expression": each}} for each in expressions]


def request(
    device_class: str,
    *selectors: str,
    name: str = "gpu",
    count: int | None = 1,
    capacity: Mapping[str, object] | None = None,
    **fields: object,
) -> Json:
    """A count of None asks for all matching devices."""
    exactly: Json = {"deviceClassName": device_class, "selectors": _selectors(selectors), **fields}
    if count is None:
        exactly["allocationMode"] = "All"
    else:
        exactly |= {"allocationMode": "ExactCount", "count": count}
    if capacity:
        exactly["capacity"] = {"requests": {key: str(amount) for key, amount in capacity.items()}}
    return {"name": name, "exactly": exactly}


def first_available(*alternatives: Json, name: str = "gpu") -> Json:
    """Each alternative is a `request` with a name of its own."""
    return {
        "name": name,
        "firstAvailable": [{"name": each["name"], **each["exactly"]} for each in alternatives],
    }


def opaque_config(driver: str, parameters: Json, **fields: object) -> Json:
    return {"opaque": {"driver": driver, "parameters": parameters}, **fields}


def claim_manifest(name: str, *requests: Json, namespace: str = "default", **devices: object) -> Json:
    """`devices` adds `constraints` and `config`."""
    return {
        "apiVersion": API,
        "kind": "ResourceClaim",
        "metadata": {"name": name, "namespace": namespace, "annotations": {}},
        "spec": {"devices": {"requests": list(requests), **devices}},
    }


def template_of(claim: Json) -> Json:
    spec = {"metadata": {"annotations": claim["metadata"]["annotations"]}, "spec": claim["spec"]}
    return claim | {"kind": "ResourceClaimTemplate", "spec": spec}


def with_claims(pod: Json, *claims: str, templates: Sequence[str] = ()) -> Json:
    """Return the pod with these claims, which its first container uses."""
    entries = [{"name": name, "resourceClaimName": name} for name in claims]
    entries += [{"name": name, "resourceClaimTemplateName": name} for name in templates]
    first, *rest = pod["spec"]["containers"]
    resources = first.get("resources", {}) | {"claims": [{"name": each["name"]} for each in entries]}
    containers = [first | {"resources": resources}, *rest]
    return pod | {"spec": pod["spec"] | {"resourceClaims": entries, "containers": containers}}


def result(driver: str, pool: str, name: str, request: str = "gpu", **fields: object) -> Json:
    return {"request": request, "driver": driver, "pool": pool, "device": name, **fields}


def allocated(claim: Json, node: str, *results: Json, pods: Sequence[Json] = ()) -> Json:
    """Return the claim as a scheduler leaves it. Without a node, every node can use its devices."""
    allocation: Json = {"devices": {"results": list(results)}}
    if node:
        by_name = {"key": "metadata.name", "operator": "In", "values": [node]}
        allocation["nodeSelector"] = {"nodeSelectorTerms": [{"matchFields": [by_name]}]}
    users = [{"resource": "pods", "name": p["metadata"]["name"], "uid": p["metadata"]["uid"]} for p in pods]
    metadata = claim["metadata"] | {"finalizers": [FINALIZER]}
    return claim | {"metadata": metadata, "status": {"allocation": allocation, "reservedFor": users}}
