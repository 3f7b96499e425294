"""Lets replicas share their equal parts, which are most of a view's memory."""

from sys import intern
from typing import Any, TypeVar

from msgspec import json
from msgspec.structs import replace

from schemas.fact import Fact
from schemas.pod import Pod
from schemas.seat import Seat

_MOST_PARTS = 16_384
_LARGEST_PART_BYTES = 2048

_T = TypeVar("_T")


class Interner:
    def __init__(self) -> None:
        self._parts: dict[tuple[type, bytes], Any] = {}

    def fact(self, fact: Fact) -> Fact:
        if not isinstance(fact, Pod):
            return fact
        one, mark = self._one, fact.assigned
        if mark and mark.uid == fact.uid:
            grants = [replace(g, vendor=intern(g.vendor), card=intern(g.card)) for g in mark.grants]
            mark = replace(mark, uid=fact.uid, node=intern(mark.node), grants=tuple(grants))
        return replace(
            fact,
            namespace=intern(fact.namespace),
            scheduler=intern(fact.scheduler),
            node=intern(fact.node),
            labels=one(fact.labels),
            annotations=_with_shared_keys(fact.annotations),
            owner=one(fact.owner),
            requests=one(fact.requests),
            containers=one(fact.containers),
            rules=one(fact.rules),
            assigned=mark,
        )

    def seat(self, seat: Seat, pod: Pod | None) -> Seat:
        recorded = pod.assigned.grants if pod and pod.assigned else ()
        return replace(
            seat,
            node=intern(seat.node),
            amounts=_with_shared_keys(seat.amounts),
            grants=recorded if recorded == seat.grants else seat.grants,
            shared=self._one(seat.shared),
        )

    def _one(self, part: _T) -> _T:
        encoded = json.encode(part)
        if len(encoded) > _LARGEST_PART_BYTES:
            return part
        if len(self._parts) == _MOST_PARTS:
            self._parts.clear()
        known: _T = self._parts.setdefault((type(part), encoded), part)
        return known


def _with_shared_keys(table: dict[str, _T]) -> dict[str, _T]:
    return dict(zip(map(intern, table), table.values(), strict=True))
