"""PodDisruptionBudgets, read as the Eviction API reads them."""

from collections.abc import Container, Mapping
from enum import StrEnum, auto

import msgspec

from schemas.fact import Fact, Json, identity
from schemas.selectors import LabelSelector

_MOST_DISRUPTED_PODS = 2000  # While a budget's status lists more, it allows no eviction.


class Health(StrEnum):
    """What a bound pod's status means to a budget."""

    READY = auto()
    UNREADY = auto()
    PENDING = auto()  # No budget applies to it.


class Budget(Fact, frozen=True, kw_only=True, tag="poddisruptionbudget"):
    selector: LabelSelector | None = None
    allowed: int = 0
    disrupted: tuple[str, ...] = ()  # The names of pods whose eviction `allowed` already reflects.
    waives_unready: bool = False  # A pod that is not ready may go, and takes nothing of `allowed`.

    def covers(self, labels: Mapping[str, str]) -> bool:
        """An empty selector covers all of the namespace, and none covers nothing."""
        return bool(self.problem) or (self.selector is not None and self.selector.matches(labels))

    def signals(self) -> tuple[str, ...]:
        return self.kind(), budgets_signal(self.namespace)


def budgets_signal(namespace: str) -> str:
    return f"budgets-in/{namespace}"


def unready_signal(namespace: str) -> str:
    """Name the signal that a running pod touches when it stops or starts being ready."""
    return f"unready-in/{namespace}"


def read_budget(raw: Json, wanted: Container[str] = ()) -> Budget:
    spec, status = raw.get("spec") or {}, raw.get("status") or {}
    disrupted = tuple(sorted(status.get("disruptedPods") or ()))
    is_current = status.get("observedGeneration", 0) >= raw["metadata"].get("generation", 0)
    allowed = min(status.get("disruptionsAllowed", 0), _MOST_DISRUPTED_PODS + 1 - len(disrupted))
    is_healthy = status.get("currentHealthy", 0) >= status.get("desiredHealthy", 0) > 0
    return Budget(
        **identity(raw),
        selector=msgspec.convert(spec.get("selector"), LabelSelector | None),
        allowed=max(0, allowed) if is_current else 0,
        disrupted=disrupted,
        waives_unready=is_healthy or spec.get("unhealthyPodEvictionPolicy") == "AlwaysAllow",
    )


def read_health(status: Json) -> Health:
    if "phase" not in status:  # A manifest from a file.
        return Health.READY
    if status["phase"] == "Pending":
        return Health.PENDING
    conditions = status.get("conditions") or ()
    is_ready = any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)
    return Health.READY if is_ready else Health.UNREADY
