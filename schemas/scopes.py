"""The scopes by which a ResourceQuota selects pods."""

from typing import NamedTuple

from schemas.fact import Json, Record
from schemas.quantity import milli

TERMINATING, _BEST_EFFORT, _CROSS_NAMESPACE = "Terminating", "BestEffort", "CrossNamespacePodAffinity"
_TRAITS = (TERMINATING, _BEST_EFFORT, _CROSS_NAMESPACE)


class Traits(NamedTuple):
    """All of a pod that a scope can ask about."""

    scopes: tuple[str, ...]
    priority_class: str


class Scope(Record, frozen=True, kw_only=True):
    name: str
    operator: str = "Exists"
    values: tuple[str, ...] = ()

    def selects(self, traits: Traits) -> bool:
        if self.name != "PriorityClass":
            trait = self.name.removeprefix("Not")
            return trait in _TRAITS and (trait in traits.scopes) == (trait == self.name)
        named = bool(traits.priority_class)
        listed = named and traits.priority_class in self.values
        return {"Exists": named, "DoesNotExist": not named, "In": listed, "NotIn": not listed}.get(
            self.operator, False
        )

    def __str__(self) -> str:
        words = (self.name, self.operator, ",".join(self.values))
        return self.name if self.operator == "Exists" else " ".join(words).rstrip()


def read_scopes(quota_spec: Json) -> tuple[Scope, ...]:
    expressions = (quota_spec.get("scopeSelector") or {}).get("matchExpressions") or ()
    return tuple(Scope(name=name) for name in quota_spec.get("scopes") or ()) + tuple(
        Scope(name=each["scopeName"], operator=each["operator"], values=tuple(each.get("values") or ()))
        for each in expressions
    )


def scopes_of(pod_spec: Json) -> tuple[str, ...]:
    """Name the scopes that hold for a pod, apart from its priority class and their negations."""
    holds = (
        pod_spec.get("activeDeadlineSeconds") is not None,
        not _asks_cpu_or_memory(pod_spec),
        "affinity" in pod_spec and _looks_at_other_namespaces(pod_spec["affinity"] or {}),
    )
    return tuple(name for name, held in zip(_TRAITS, holds, strict=True) if held)


def _asks_cpu_or_memory(spec: Json) -> bool:
    for holder in (*(spec.get("initContainers") or ()), *(spec.get("containers") or ()), spec):
        resources = holder.get("resources") or {}
        for side in ("requests", "limits"):
            for name, amount in (resources.get(side) or {}).items():
                if name in ("cpu", "memory") and milli(amount) > 0:
                    return True
    return False


def _looks_at_other_namespaces(affinity: Json) -> bool:
    terms: list[Json] = []
    for side in ("podAffinity", "podAntiAffinity"):
        rules = affinity.get(side) or {}
        terms += rules.get("requiredDuringSchedulingIgnoredDuringExecution") or ()
        preferred = rules.get("preferredDuringSchedulingIgnoredDuringExecution") or ()
        terms += (each.get("podAffinityTerm") or {} for each in preferred)
    return any(term.get("namespaces") or term.get("namespaceSelector") is not None for term in terms)
