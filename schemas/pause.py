"""An operator's order to stop evicting, or to stop placing pods at all."""

from collections.abc import Container, Iterable
from enum import StrEnum, auto
from typing import Self

import msgspec

from schemas.fact import Fact, Json, identity
from schemas.text import quoted

PAUSE_API = "allot.io/v1alpha1"
PAUSES = f"/apis/{PAUSE_API}/pauses"
PAUSE_SIGNAL = "pause"


class Activity(StrEnum):
    """Each is the name of its Pause object."""

    BINDS = auto()  # Evictions stop with them, since none could have a gain.
    EVICTIONS = auto()


class Pause(Fact, frozen=True, kw_only=True, tag="pause"):
    paused: bool = True  # One that cannot be read stops more, rather than less.
    reason: str = ""
    generation: int = 0
    first_seen: int = 0  # When the ledger first saw this generation, by its own clock.

    @property
    def edition(self) -> str:
        return f"{self.uid}.{self.generation}"

    @property
    def sentence(self) -> str:
        reason = f" ({quoted(self.reason, 200)})" if self.reason else ""
        return f"An operator has paused Allot's {self.name}{reason}. `allot resume {self.name}` ends that."

    def essence(self) -> Self:
        return msgspec.structs.replace(self, version="", first_seen=0)


def read_pause(raw: Json, wanted: Container[str] = ()) -> Pause | None:
    if raw["metadata"]["name"] not in tuple(Activity):
        return None
    spec = raw.get("spec") or {}
    return Pause(
        **identity(raw),
        paused=spec.get("paused") is not False,
        reason=msgspec.convert(spec.get("reason", ""), str),
        generation=msgspec.convert(raw["metadata"].get("generation", 0), int),
    )


def editions_of(pauses: Iterable[Pause]) -> tuple[str, ...]:
    """Return what differs once anything has been paused or resumed."""
    return tuple(sorted(each.edition for each in pauses))
