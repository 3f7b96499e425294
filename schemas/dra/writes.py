"""What is written on a claim to give it to a pod, in the API's own words."""

from collections.abc import Mapping, Sequence
from uuid import NAMESPACE_OID, uuid5

import msgspec

from schemas import keys
from schemas.dra.allocation import (
    API,
    Allocation,
    ClaimMark,
    ClaimUse,
    Result,
    ServedResource,
    write_quantity,
)
from schemas.dra.claims import FINALIZER, FOR_EXTENDED_RESOURCES, Choice, ClaimSpec
from schemas.dra.devices import DeviceClass
from schemas.fact import Json, Record
from schemas.lock import Ticket
from schemas.text import to_json


class ClaimWrite(Record, frozen=True, kw_only=True):
    """One claim of a pod that is to be bound."""

    claim: str  # As NAMESPACE/NAME.
    uid: str  # Empty for one that is to be created.
    version: str
    allocation: Allocation
    order: str = ""  # With the next: set if the allocation is new.
    status: Json = {}  # The allocation, as it is written.
    spec: Json = {}  # With the next: for a claim that is to be created.
    served: tuple[ServedResource, ...] = ()

    @property
    def name(self) -> str:
        return self.claim.partition("/")[2]

    def is_announced_by(self, mark: ClaimMark | None) -> bool:
        """Any of the pods that share the claim may have written the mark."""
        return mark is not None and (mark.order, mark.allocation) == (self.order, self.allocation)

    def marking(self, pod: Ticket) -> Json:
        """Return the metadata that announce the allocation."""
        mark = ClaimMark(order=self.order, allocation=self.allocation, pod=pod.uid)
        return {"finalizers": [FINALIZER], "annotations": {keys.MARK: to_json(mark)}}

    def manifest(self, pod: Ticket) -> Json:
        marking = self.marking(pod)
        owner = {"apiVersion": "v1", "kind": "Pod", "name": pod.name, "uid": pod.uid, "controller": True}
        metadata = {
            "name": self.name,
            "namespace": pod.namespace,
            "finalizers": marking["finalizers"],
            "annotations": marking["annotations"] | {FOR_EXTENDED_RESOURCES: "true"},
            "ownerReferences": [owner],
        }
        return {"apiVersion": API, "kind": "ResourceClaim", "metadata": metadata, "spec": self.spec}


def consumer(pod: Ticket) -> Json:
    return {"resource": "pods", "name": pod.name, "uid": pod.uid}


def extended_status(writes: Sequence[ClaimWrite]) -> Json:
    """Return the part of a pod's status that tells the kubelet which claim serves its extended resources."""
    for write in writes:
        if write.served:
            mappings = [
                {"containerName": container, "resourceName": resource, "requestName": request}
                for container, resource, request in write.served
            ]
            return {
                "extendedResourceClaimStatus": {"resourceClaimName": write.name, "requestMappings": mappings}
            }
    return {}


def spec_manifest(spec: ClaimSpec) -> Json:
    """It is for extended resources, whose requests have only a class and a count."""
    requests = [
        {
            "name": choice.name,
            "exactly": {
                "deviceClassName": choice.device_class,
                "allocationMode": "ExactCount",
                "count": choice.count,
            },
        }
        for (choice,) in spec.requests
    ]
    return {"devices": {"requests": requests}}


def allocation_status(
    use: ClaimUse, spec: ClaimSpec, config: Sequence[Json], classes: Mapping[str, DeviceClass]
) -> Json:
    """Drivers read their settings only from here, so it repeats those of the classes and of the claim."""
    choices = {choice.name: choice for request in spec.requests for choice in request}
    chosen = [choices[name] for name in dict.fromkeys(result.request for result in use.allocation.results)]
    settings = [
        {"source": "FromClass", "requests": [c.name for c in chosen if c.device_class == name], **entry}
        for name in dict.fromkeys(choice.device_class for choice in chosen)
        for entry in classes[name].config
    ]
    settings += (
        {"source": "FromClaim", **entry}
        for entry in config
        if not entry.get("requests") or any(choice.is_among(entry["requests"]) for choice in chosen)
    )
    results = [
        _result_status(result, choices[result.request], f"{use.order}/{use.claim}/{position}")
        for position, result in enumerate(use.allocation.results)
    ]
    status: Json = {"devices": {"results": results, "config": settings} if settings else {"results": results}}
    if use.allocation.nodes:
        status["nodeSelector"] = msgspec.json.decode(to_json(use.allocation.nodes))
    return status


def _result_status(result: Result, choice: Choice, share_name: str) -> Json:
    status: Json = {
        "request": result.request,
        "driver": result.driver,
        "pool": result.pool,
        "device": result.device,
        "adminAccess": result.admin,
        "tolerations": [msgspec.to_builtins(each) for each in choice.tolerations],
        "bindingConditions": list(result.conditions),
        "bindingFailureConditions": list(result.failures),
    }
    if result.consumed is not None:
        status["shareID"] = str(uuid5(NAMESPACE_OID, share_name))
        status["consumedCapacity"] = {name: write_quantity(amount) for name, amount in result.consumed}
    return {field: value for field, value in status.items() if value}
