"""What the queues have used: the one record that cannot be worked out again from the other objects."""

from collections.abc import Container
from typing import Annotated, Self

import msgspec
from msgspec.structs import replace

from schemas.errors import InputError
from schemas.fact import Fact, Json, Record, WholeMoment, identity
from schemas.queues.dialects import AllotQueue

FORMAT = 1
USAGES = f"/apis/{AllotQueue.api}/usages"
USAGE_NAME = "allot"  # Objects of other names are ignored.

_Sum = Annotated[float, msgspec.Meta(ge=0, le=1e30)]


class Total(Record, frozen=True, kw_only=True, rename="camel"):
    queue: str = ""  # Its id. Empty for pods in no queue.
    namespace: str = ""
    model: str = ""
    gpu_seconds: _Sum
    last_used: WholeMoment = 0


class PastUse(Record, frozen=True, kw_only=True):
    """Amounts times seconds, by resource. Each second weighs half as much after every half-life."""

    cluster: dict[str, _Sum] = {}  # What there was to divide.
    queues: dict[str, dict[str, _Sum]] = {}  # By id. A parent's includes its children's.


class Sums(Record, frozen=True, kw_only=True, rename="camel"):
    """The object's spec. All use before `until` is in it and none after, so no second is added twice."""

    format: int
    until: WholeMoment = 0
    past_use: PastUse = PastUse()
    totals: tuple[Total, ...] = ()


NO_SUMS = Sums(format=FORMAT)


class Usage(Fact, frozen=True, kw_only=True, tag="usage"):
    sums: Sums = NO_SUMS

    def essence(self) -> Self:
        return replace(self, version="", sums=replace(NO_SUMS, past_use=self.sums.past_use))


def read_usage(raw: Json, wanted: Container[str] = ()) -> Usage | None:
    if raw["metadata"]["name"] != USAGE_NAME:
        return None
    try:
        return Usage(**identity(raw), sums=_read_sums(raw.get("spec")))
    except ValueError as error:
        return Usage(**identity(raw), problem=str(error).replace("`$", "`spec")[:200])


def _read_sums(spec: object) -> Sums:
    stated = spec.get("format") if isinstance(spec, dict) else None
    if isinstance(stated, int) and stated != FORMAT:
        raise InputError(f"it has format {stated}, and this Allot reads format {FORMAT}")
    return msgspec.convert(spec, Sums)


def usage_manifest(sums: Sums) -> Json:
    return {
        "apiVersion": AllotQueue.api,
        "kind": "Usage",
        "metadata": {"name": USAGE_NAME},
        "spec": msgspec.to_builtins(sums),
    }
