"""Decodes facts and seats so that replicas share their equal parts, which are most of a view's memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import blake2b
from sys import intern
from typing import Any, TypeVar

import msgspec
from msgspec import Raw, json
from msgspec.structs import asdict, fields, replace

from schemas.fact import Fact
from schemas.kinds import decode_fact
from schemas.memo import Memo
from schemas.pod import Pod
from schemas.seat import Mark, Seat

_MOST_SEATS = 65_536
_SHARED = ("labels", "owner", "requests", "containers", "rules")
_POD_KEYS = f"{Pod.kind()}/"

_T = TypeVar("_T")


def _with_raw_parts() -> type[msgspec.Struct]:
    """Return a type like `Pod`, which leaves the shared fields as text."""
    defaults = asdict(Pod(uid="", name="", version=""))
    return msgspec.defstruct(
        "RawPod",
        [
            (f.name, Raw, Raw(json.encode(defaults[f.name])))
            if f.name in _SHARED
            else (f.name, f.type, defaults[f.name])
            for f in fields(Pod)
        ],
        gc=False,
    )


_decode_raw_pod = json.Decoder(_with_raw_parts()).decode
_decode_seat = json.Decoder(Seat).decode
_PART_DECODERS = {field.name: json.Decoder(field.type) for field in fields(Pod) if field.name in _SHARED}


class Interner:
    def __init__(self) -> None:
        self._parts = [(name, Memo(each.decode, most_mib=2)) for name, each in _PART_DECODERS.items()]
        self._amounts = Memo[dict[str, int]](json.decode, most_mib=1)
        self._seats: dict[bytes, Seat] | None = None

    def fact(self, key: str, body: Raw) -> Fact:
        if not key.startswith(_POD_KEYS):
            return decode_fact(body)
        pod: dict[str, Any] = asdict(_decode_raw_pod(body))
        for name, known in self._parts:
            pod[name] = known[bytes(pod[name])]
        for name in ("namespace", "scheduler", "node"):
            pod[name] = intern(pod[name])
        pod["annotations"] = _with_shared_keys(pod["annotations"])
        if pod["assigned"]:
            pod["assigned"] = _with_shared_names(pod["assigned"], pod["uid"])
        return Pod(**pod)

    def seat(self, body: Raw, pod: Pod | None) -> Seat:
        if self._seats is None:
            return self._new_seat(body, pod)
        name = blake2b(body, digest_size=16).digest()
        if (seat := self._seats.get(name)) is None:
            seat = self._new_seat(body, pod)
            if len(self._seats) < _MOST_SEATS:
                self._seats[name] = seat
        return seat

    @contextmanager
    def sharing_seats(self) -> Iterator[None]:
        """Pods of one size on one card have equal seats. It must end, or seats would outlast pods."""
        self._seats = {}
        yield
        self._seats = None

    def _new_seat(self, body: Raw, pod: Pod | None) -> Seat:
        seat = _decode_seat(body)
        recorded = pod.assigned.grants if pod and pod.assigned else ()
        return replace(
            seat,
            node=intern(seat.node),
            # Only cards give a seat counters that few others have.
            amounts=_with_shared_keys(seat.amounts)
            if seat.grants
            else self._amounts[json.encode(seat.amounts)],
            grants=recorded if recorded == seat.grants else seat.grants,
            shared=self._amounts[json.encode(seat.shared)],
        )


def _with_shared_names(mark: Mark, uid: str) -> Mark:
    grants = [replace(g, vendor=intern(g.vendor), card=intern(g.card)) for g in mark.grants]
    return replace(
        mark, uid=uid if mark.uid == uid else mark.uid, node=intern(mark.node), grants=tuple(grants)
    )


def _with_shared_keys(table: dict[str, _T]) -> dict[str, _T]:
    return {intern(key): value for key, value in table.items()}
