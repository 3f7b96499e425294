"""Which pods a selector selects, and the topics that tell when they come or go.

A seat is booked without a view, so it cannot know the selectors that others have. It touches a topic for
each of its pod's *traits* instead. A selector has *anchors*: each pod that it selects has one of them.
"""

from collections.abc import Hashable, Iterable
from functools import lru_cache
from typing import Generic, TypeVar
from zlib import crc32

from scheduler.core.names import find
from scheduler.core.view import View
from schemas.namespace import Namespace
from schemas.pod import Pod
from schemas.rules import PodSet
from schemas.selectors import Requirement, satisfies

_T = TypeVar("_T", bound=Hashable)

_ANY_POD = "pods"


def selects(view: View, pods: PodSet, pod: Pod) -> bool:
    if pod.namespace not in pods.namespaces:
        if pods.namespace_labels is None:
            return False
        namespace = find(view, Namespace, pod.namespace)
        labels = namespace.labels if namespace else {"kubernetes.io/metadata.name": pod.namespace}
        if not satisfies(labels, pods.namespace_labels):
            return False
    return satisfies(pod.labels, pods.labels)


def traits(pod: Pod) -> tuple[str, ...]:
    return _traits(pod.namespace, *pod.labels.items())


@lru_cache(maxsize=1024)
def _traits(namespace: str, *labels: tuple[str, str]) -> tuple[str, ...]:
    named = (name for key, value in sorted(labels) for name in (key, f"{key}={value}"))
    return (_ANY_POD, _short(f"{namespace}:"), *map(_short, named))


def _short(name: str) -> str:
    """Every booking stores these. A collision costs no more than a needless second look."""
    return f"#{crc32(name.encode()):x}"


def anchor_label(pods: PodSet) -> Requirement | None:
    """Return a requirement that only pods with its label meet. A long value tends to be a rare one."""
    needed = (each for each in pods.labels if each.operator in ("In", "Exists"))
    return max(needed, key=lambda each: min(map(len, each.values), default=-1), default=None)


@lru_cache(maxsize=4096)
def anchors(pods: PodSet) -> tuple[str, ...]:
    if label := anchor_label(pods):
        return tuple(_short(f"{label.key}={value}") for value in label.values) or (_short(label.key),)
    if pods.namespace_labels is not None:
        return (_ANY_POD,)
    return tuple(_short(f"{namespace}:") for namespace in pods.namespaces)


def namespace_topics(pods: PodSet) -> tuple[str, ...]:
    return (Namespace.kind(),) if pods.namespace_labels else ()


class Anchored(Generic[_T]):
    """Things that each have a selector, filed so that a pod need not be held against all of them."""

    def __init__(self) -> None:
        self._by_anchor: dict[str, set[_T]] = {}

    def add(self, pods: PodSet, item: _T) -> None:
        for anchor in anchors(pods):
            self._by_anchor.setdefault(anchor, set()).add(item)

    def remove(self, pods: PodSet, item: _T) -> None:
        for anchor in set(anchors(pods)):
            self._by_anchor[anchor].remove(item)
            if not self._by_anchor[anchor]:
                del self._by_anchor[anchor]

    def near(self, pod: Pod) -> Iterable[_T]:
        """Return, in no order, all whose selector may select the pod."""
        return {item for trait in traits(pod) for item in self._by_anchor.get(trait, ())}
