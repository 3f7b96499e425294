"""A pod's template: the fields that scheduling reads, and that replicas have alike.

What follows from a template is worked out from its text alone, and so can be kept under that text.
"""

from typing import Any, TypedDict

import msgspec

from schemas.fact import Json


class _Mount(TypedDict, total=False):
    bindMountOptions: Any


class _Container(TypedDict, total=False):
    name: Any
    ports: Any
    resources: Any
    restartPolicy: Any
    restartPolicyRules: Any
    volumeMounts: list[_Mount] | None


class _Spec(TypedDict, total=False):
    activeDeadlineSeconds: Any
    affinity: Any
    containers: list[_Container] | None
    evictionResponders: Any
    hostNetwork: Any
    hostUsers: Any
    initContainers: list[_Container] | None
    nodeSelector: Any
    overhead: Any
    preemptionPolicy: Any
    priority: Any
    priorityClassName: Any
    resources: Any
    schedulerName: Any
    schedulingGates: Any
    schedulingGroup: Any
    terminationGracePeriodSeconds: Any
    tolerations: Any
    topologySpreadConstraints: Any
    workloadRef: Any


class _Sized(TypedDict, total=False):
    name: Any
    allocatedResources: Any
    resources: Any


class _Condition(TypedDict, total=False):
    type: Any
    reason: Any


class _Status(_Sized, total=False):
    """It tells how far a resize has come."""

    conditions: list[_Condition] | None
    containerStatuses: list[_Sized] | None
    initContainerStatuses: list[_Sized] | None


class _Template(msgspec.Struct, gc=False):
    spec: _Spec
    status: _Status | None = None
    metadata: Any = None


def template_of(raw: Json) -> bytes:
    """Return it as the JSON of a pod. It has labels and a namespace only if its rules may look at them."""
    template, spec, meta = msgspec.convert(raw, _Template), raw["spec"], raw["metadata"]
    is_about_pods = "topologySpreadConstraints" in spec or any(
        side != "nodeAffinity" for side in spec.get("affinity") or ()
    )
    template.metadata = (
        {key: meta[key] for key in ("labels", "namespace") if key in meta} if is_about_pods else {}
    )
    return msgspec.json.encode(template)
