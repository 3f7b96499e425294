"""PodDisruptionBudgets."""

from collections.abc import Container, Mapping

import msgspec

from schemas.fact import Fact, Json, identity
from schemas.selectors import LabelSelector


class Budget(Fact, frozen=True, kw_only=True, tag="poddisruptionbudget"):
    selector: LabelSelector | None = None
    allowed: int = 0
    disrupted: tuple[str, ...] = ()  # The names of pods whose eviction `allowed` already reflects.

    def covers(self, labels: Mapping[str, str]) -> bool:
        """As for the Eviction API, an empty selector covers all of the namespace, and none covers nothing."""
        return bool(self.problem) or (self.selector is not None and self.selector.matches(labels))

    def signals(self) -> tuple[str, ...]:
        return self.kind(), budgets_signal(self.namespace)


def budgets_signal(namespace: str) -> str:
    return f"budgets-in/{namespace}"


def read_budget(raw: Json, wanted: Container[str] = ()) -> Budget:
    status = raw.get("status") or {}
    current = status.get("observedGeneration", 0) >= raw["metadata"].get("generation", 0)
    return Budget(
        **identity(raw),
        selector=msgspec.convert((raw.get("spec") or {}).get("selector"), LabelSelector | None),
        allowed=max(0, status.get("disruptionsAllowed", 0)) if current else 0,
        disrupted=tuple(sorted(status.get("disruptedPods") or ())),
    )
