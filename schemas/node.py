"""Nodes."""

import re
from collections.abc import Container
from typing import Self

import msgspec

from schemas.compatibility.differences import Difference, differences_in
from schemas.compatibility.entry import On
from schemas.fact import Fact, Json, annotations_of, identity
from schemas.features import declared_features
from schemas.lock import Lock, read_lock
from schemas.resources import resource_list
from schemas.selectors import Taint

_NOT_READY = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")


class Node(Fact, frozen=True, kw_only=True, tag="node"):
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False
    allocatable: dict[str, int] = {}
    capacity: dict[str, int] = {}  # Extended resources only: some vendors' cards are derived from them.
    features: tuple[str, ...] = ()  # Those that it declares, and that a pod can need.
    differences: tuple[Difference, ...] = ()
    lock: Lock = Lock()
    first_seen: int = 0  # When the ledger first saw this lock, by its own clock.

    @property
    def locked_since(self) -> int | None:
        """None if the lock is absent or malformed. Its own stamp counts only where there is no ledger."""
        return None if self.lock.since is None else self.first_seen or self.lock.since

    @property
    def is_schedulable(self) -> bool:
        """It is ready, and not cordoned."""
        return not self.unschedulable and not any(taint.key in _NOT_READY for taint in self.taints)

    def essence(self) -> Self:
        return msgspec.structs.replace(self, version="", lock=Lock(), first_seen=0)

    def passes(self, test: str) -> bool:
        """Apply a test of the labels: key=value, key!=value, key or !key."""
        key, *value = re.split(r" *[!=]?= *", test.removeprefix("!"), maxsplit=1)
        return (self.labels.get(key) == value[0] if value else key in self.labels) != ("!" in test)

    def signals(self) -> tuple[str, ...]:
        return (self.kind(), node_signal(self.name))


def node_signal(name: str) -> str:
    return f"node-named/{name}"


def read_node(raw: Json, wanted: Container[str]) -> Node:
    spec, status = raw.get("spec") or {}, raw.get("status") or {}
    node = Node(
        **identity(raw),
        labels=raw["metadata"].get("labels") or {},
        annotations=annotations_of(raw, wanted),
        taints=tuple(msgspec.convert(taint, Taint) for taint in spec.get("taints") or ()),
        unschedulable=bool(spec.get("unschedulable")),
        features=declared_features(status),
        differences=differences_in(raw, On.NODE),
        lock=read_lock(annotations_of(raw)),
    )
    try:
        capacity = {name: n for name, n in resource_list(status.get("capacity")).items() if "/" in name}
        allocatable = resource_list(status.get("allocatable"))
    except ValueError as error:
        return msgspec.structs.replace(node, problem=str(error))
    return msgspec.structs.replace(node, allocatable=allocatable, capacity=capacity)
