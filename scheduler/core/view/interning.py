"""Lets replicas share their equal parts, which are most of a view's memory."""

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
        one = self._one
        return replace(
            fact,
            namespace=one(fact.namespace),
            scheduler=one(fact.scheduler),
            labels=one(fact.labels),
            owner=one(fact.owner),
            requests=one(fact.requests),
            containers=one(fact.containers),
            rules=one(fact.rules),
        )

    def seat(self, seat: Seat) -> Seat:
        return replace(seat, shared=self._one(seat.shared))

    def _one(self, part: _T) -> _T:
        encoded = json.encode(part)
        if len(encoded) > _LARGEST_PART_BYTES:
            return part
        if len(self._parts) == _MOST_PARTS:
            self._parts.clear()
        known: _T = self._parts.setdefault((type(part), encoded), part)
        return known
