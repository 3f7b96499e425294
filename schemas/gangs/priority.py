"""PriorityClasses. Admission resolves a pod's class, but nothing resolves a group's."""

from collections.abc import Container

from schemas.fact import Fact, Json, identity

SYSTEM_CRITICAL = 2_000_000_000


class PriorityClass(Fact, frozen=True, kw_only=True, tag="priorityclass"):
    value: int = 0
    may_preempt: bool = True


def read_priority_class(raw: Json, wanted: Container[str]) -> PriorityClass:
    return PriorityClass(
        **identity(raw), value=raw.get("value") or 0, may_preempt=raw.get("preemptionPolicy") != "Never"
    )
