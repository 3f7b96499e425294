"""Kubernetes' own PodGroup, which a pod names in `spec.schedulingGroup`. Each release has another version."""

from typing import ClassVar

import msgspec

from schemas.fact import Json
from schemas.gangs.group import Count, Progress, Rule
from schemas.gangs.podgroups import POD_GROUPS, PodGroup
from schemas.selectors import Spec
from schemas.topology.constraints import GroupTopology, by_labels, pod_group_topology

SCHEDULED = "Scheduled"  # The reason of a condition that is true.


class _Gang(Spec, frozen=True):
    min_count: Count = 1


class _Policy(Spec, frozen=True):
    gang: _Gang = _Gang()  # Under the policy `basic`, each pod starts when it fits.


class _Level(Spec, frozen=True):
    key: str


class _Constraints(Spec, frozen=True):
    topology: tuple[_Level, ...] = ()


class _Spec(Spec, frozen=True):
    scheduling_constraints: _Constraints | None = None  # In 1.36 it is null if unset.
    scheduling_policy: _Policy = _Policy()
    priority_class_name: str = ""
    disruption_mode: str | Json = ""  # A word in 1.36, and a choice of fields since.


class KubernetesGroup(PodGroup, frozen=True, kw_only=True, tag="kubernetes-podgroup"):
    """Of Kubernetes 1.37."""

    api = "scheduling.k8s.io/v1beta1"
    family = "kubernetes"
    condition_type: ClassVar[str] = "PodGroupInitiallyScheduled"

    @classmethod
    def read_spec(cls, raw: Json) -> Json:
        spec = msgspec.convert(raw.get("spec") or {}, _Spec)
        return {
            "rule": Rule(minimum=spec.scheduling_policy.gang.min_count),
            "priority_class": spec.priority_class_name,
            "goes_whole": spec.disruption_mode in ("PodGroup", {"all": {}}),
        }

    @classmethod
    def read_network(cls, spec: Json, annotations: dict[str, str]) -> GroupTopology | None:
        levels = (msgspec.convert(spec, _Spec).scheduling_constraints or _Constraints()).topology
        return pod_group_topology(annotations, by_labels(tuple(level.key for level in levels), ()))

    @classmethod
    def read_status(cls, status: Json) -> Json:
        for each in status.get("conditions") or ():
            if each.get("type") == cls.condition_type:
                reason = SCHEDULED if each.get("status") == "True" else each.get("reason", "")
                return {"condition": cls.condition_type, "reason": reason, "message": each.get("message", "")}
        return {}

    @classmethod
    def status_patch(cls, progress: Progress, status: Json, time: str) -> Json:
        conditions = status.get("conditions") or []
        earlier: Json = next((each for each in conditions if each.get("type") == cls.condition_type), {})
        if not progress.condition or earlier.get("status") == "True":  # A true condition is final.
            return {}
        state = "True" if progress.reason == SCHEDULED else "False"
        since = earlier.get("lastTransitionTime") if earlier.get("status") == state else time
        ours = {
            "type": cls.condition_type,
            "status": state,
            "reason": progress.reason,
            "message": progress.message,
            "lastTransitionTime": since,
        }
        return {"conditions": [*(each for each in conditions if each is not earlier), ours]}


class KubernetesAlphaGroup(KubernetesGroup, frozen=True, kw_only=True, tag="kubernetes-alpha-podgroup"):
    """Of Kubernetes 1.36."""

    api = "scheduling.k8s.io/v1alpha2"
    condition_type = "PodGroupScheduled"


# The custom resources of other projects, and these.
ALL_POD_GROUPS: tuple[type[PodGroup], ...] = (*POD_GROUPS, KubernetesGroup, KubernetesAlphaGroup)
