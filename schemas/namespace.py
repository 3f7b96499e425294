"""Namespaces, whose labels an affinity term can select."""

from collections.abc import Container

from schemas.fact import Fact, Json, identity


class Namespace(Fact, frozen=True, kw_only=True, tag="namespace"):
    labels: dict[str, str] = {}


def read_namespace(raw: Json, wanted: Container[str]) -> Namespace:
    return Namespace(**identity(raw), labels=raw["metadata"].get("labels") or {})
