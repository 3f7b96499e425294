"""The rules in a pod's spec that say where it may run."""

import msgspec

from schemas.fact import Json, Record
from schemas.selectors import NodeSelector, Toleration

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


class NodeRules(Record, frozen=True, kw_only=True):
    """The rules that the node's own object settles, whatever runs on it."""

    selector: tuple[tuple[str, str], ...] = ()
    affinity: NodeSelector | None = None
    tolerations: tuple[Toleration, ...] = ()


class Rules(Record, frozen=True, kw_only=True):
    node: NodeRules = NodeRules()
    unsupported: tuple[str, ...] = ()  # Hard constraints that Allot cannot honour.


def read_rules(raw: Json) -> Rules:
    spec = raw["spec"]
    affinity = spec.get("affinity") or {}
    node = NodeRules(
        selector=tuple(sorted((spec.get("nodeSelector") or {}).items())),
        affinity=msgspec.convert((affinity.get("nodeAffinity") or {}).get(_REQUIRED), NodeSelector | None),
        tolerations=msgspec.convert(spec.get("tolerations") or (), tuple[Toleration, ...]),
    )
    uses = {
        "inter-pod affinity": any(
            (affinity.get(side) or {}).get(_REQUIRED) for side in ("podAffinity", "podAntiAffinity")
        ),
        "topology spread": any(
            constraint["whenUnsatisfiable"] == "DoNotSchedule"
            for constraint in spec.get("topologySpreadConstraints") or ()
        ),
        "volume claims": any(
            "persistentVolumeClaim" in volume or "ephemeral" in volume for volume in spec.get("volumes") or ()
        ),
        "DRA resourceClaims": spec.get("resourceClaims"),
    }
    return Rules(node=node, unsupported=tuple(feature for feature, used in uses.items() if used))
