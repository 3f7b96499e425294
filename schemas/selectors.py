"""Label selectors, node selector terms, taints and tolerations."""

from collections.abc import Iterable, Mapping

import msgspec

from schemas.fact import Json, Record
from schemas.text import go_int


class Spec(Record, frozen=True, kw_only=True, rename="camel"):
    """A part of a manifest, kept under Kubernetes' own field names."""


class Requirement(Spec, frozen=True):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return bool(self.values) and value not in self.values
            case "Exists" | "DoesNotExist":
                return not self.values and (value is not None) == (self.operator == "Exists")
            case "Gt" | "Lt" if value is not None and len(self.values) == 1:
                have, bound = go_int(value), go_int(self.values[0])
                if have is None or bound is None:
                    return False
                return have > bound if self.operator == "Gt" else have < bound
        return False


class LabelSelector(Spec, frozen=True):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Requirement, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        return self.match_labels.items() <= labels.items() and all(
            requirement.matches(labels) for requirement in self.match_expressions
        )

    @property
    def requirements(self) -> "Requirements":
        return canonical([*requiring(self.match_labels), *self.match_expressions])


class NodeTerm(Spec, frozen=True):
    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()

    def matches(self, name: str, labels: Mapping[str, str]) -> bool:
        return (
            bool(self.match_expressions or self.match_fields)
            and all(field.matches({"metadata.name": name}) for field in self.match_fields)
            and all(requirement.matches(labels) for requirement in self.match_expressions)
        )


class NodeSelector(Spec, frozen=True):
    node_selector_terms: tuple[NodeTerm, ...] = ()

    def matches(self, name: str, labels: Mapping[str, str]) -> bool:
        return any(term.matches(name, labels) for term in self.node_selector_terms)


class Taint(Spec, frozen=True):
    key: str
    effect: str
    value: str = ""


class Toleration(Spec, frozen=True):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""

    def tolerates(self, taint: Taint) -> bool:
        return self.effect in ("", taint.effect) and self.key in ("", taint.key) and self._admits(taint.value)

    def _admits(self, value: str) -> bool:
        if self.operator not in ("Gt", "Lt"):
            return self.operator == "Exists" or (self.operator in ("", "Equal") and self.value == value)
        number, bound = go_int(value), go_int(self.value)
        if number is None or bound is None:
            return False
        return number > bound if self.operator == "Gt" else number < bound


Requirements = tuple[Requirement, ...]


def read_requirements(raw: Json | None) -> Requirements | None:
    """Read a label selector into one form that can be hashed. None selects nothing, and () everything."""
    return None if raw is None else msgspec.convert(raw, LabelSelector).requirements


def requiring(labels: Mapping[str, str]) -> list[Requirement]:
    return [Requirement(key, "In", (value,)) for key, value in labels.items()]


def canonical(requirements: Iterable[Requirement]) -> Requirements:
    return tuple(sorted(set(requirements), key=msgspec.structs.astuple))


def satisfies(labels: Mapping[str, str], requirements: Requirements | None) -> bool:
    return requirements is not None and all(requirement.matches(labels) for requirement in requirements)


def show_requirements(requirements: Requirements, limit: int = 80) -> str:
    """Write a selector as kubectl takes it."""
    text = ",".join(map(_show, requirements)) or "any labels"
    return text if len(text) <= limit else f"{text[:limit]}..."


def _show(requirement: Requirement) -> str:
    key, operator, values = msgspec.structs.astuple(requirement)
    if not values:
        return key if operator == "Exists" else f"!{key}"
    if len(values) == 1:
        return f"{key}{'=' if operator == 'In' else '!='}{values[0]}"
    return f"{key} {operator.lower()} ({','.join(values)})"
