"""Namespaces, whose labels an affinity term can select."""

from collections.abc import Container

from schemas import keys
from schemas.fact import Fact, Json, annotations_of, identity, labels_of


class Namespace(Fact, frozen=True, kw_only=True, tag="namespace"):
    labels: dict[str, str] = {}
    volcano_queue: str = ""  # For Volcano's pods that name none.

    def signals(self) -> tuple[str, ...]:
        return self.kind(), namespace_signal(self.name)


def namespace_signal(name: str) -> str:
    return f"namespace-named/{name}"


def changes_default_queue(old: Fact | None, new: Fact | None) -> bool:
    before, after = (each.volcano_queue if isinstance(each, Namespace) else "" for each in (old, new))
    return before != after


def read_namespace(raw: Json, wanted: Container[str]) -> Namespace:
    queue = annotations_of(raw).get(keys.VOLCANO_QUEUE, "")
    return Namespace(**identity(raw), labels=labels_of(raw), volcano_queue=queue)
