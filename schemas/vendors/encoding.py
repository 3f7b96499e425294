"""The text formats of HAMi's node registration and pod assignment."""

from collections.abc import Iterable
from functools import cache
from typing import Annotated, Any, TypeVar, cast

import msgspec

from schemas.errors import InputError
from schemas.seat import Grant
from schemas.text import go_bool, go_int, quoted
from schemas.vendors.cards import Card

MOST_CARDS = 256
LARGEST_NUMBER = 2**31 - 1

Number = Annotated[int, msgspec.Meta(ge=0, le=LARGEST_NUMBER)]
Numa = Annotated[int, msgspec.Meta(ge=-1, le=LARGEST_NUMBER)]
CardId = Annotated[str, msgspec.Meta(pattern=r"^[^,:;]+$")]

_T = TypeVar("_T")


class Placement(msgspec.Struct):
    start: Annotated[int, msgspec.Meta(ge=0, le=63)]
    size: Annotated[int, msgspec.Meta(ge=1, le=64)]

    @property
    def slices(self) -> range:
        return range(self.start, self.start + self.size)


class MigProfile(msgspec.Struct, rename={"memory_mib": "memoryMB", "slices": "sliceCount"}):
    name: str
    memory_mib: Number = 0
    core: Number = 0
    slices: Number = 0
    placements: Annotated[list[Placement], msgspec.Meta(max_length=64)] | None = None


class Registered(msgspec.Struct, rename={"mig_profiles": "migProfiles"}):
    """A card in the JSON form. The plugin leaves out every zero value."""

    id: CardId
    count: Number = 0
    devmem: Number = 0
    devcore: Number = 0
    type: str = ""
    numa: Numa = 0
    health: bool = False
    index: Number = 0
    mode: str = ""
    custominfo: dict[str, Any] | None = None
    mig_profiles: Annotated[list[MigProfile], msgspec.Meta(max_length=64)] | None = None

    def card(self) -> Card:
        return Card(
            id=self.id,
            index=self.index,
            model=self.type,
            memory_mib=self.devmem,
            cores=self.devcore,
            slots=self.count,
            numa=self.numa,
            mode=self.mode,
            healthy=self.health,
        )


@cache
def _decoder_of(kind: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(kind)


def decode_json(text: str, kind: type[_T]) -> _T:
    try:
        return cast(_T, _decoder_of(cast(Any, kind)).decode(text))
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(str(error)) from None


def decode_registration(text: str) -> list[Registered]:
    """Read a registration in either form. One bad card voids the whole value."""
    if text.lstrip().startswith("["):
        return decode_json(text, list[Registered])
    try:
        return msgspec.convert(_legacy_entries(text), list[Registered])
    except msgspec.DecodeError as error:
        raise InputError(str(error)) from None


def _legacy_entries(text: str) -> list[dict[str, object]]:
    if ":" not in text:
        raise InputError("it is neither a JSON array nor a list of cards that each end in ':'")
    entries: list[dict[str, object]] = []
    for segment in filter(None, text.split(":")):
        values = segment.split(",")
        if len(values) not in (7, 9):
            raise InputError(f"{quoted(segment)} has {len(values)} fields, not 7 or 9")
        fields = {"index": "0", "mode": "hami-core"}
        fields.update(zip(Registered.__struct_fields__, values, strict=False))
        numbers = {name: go_int(fields[name]) for name in ("count", "devmem", "devcore", "numa", "index")}
        entries.append({**fields, **numbers, "health": go_bool(fields["health"])})
    return entries


def encode_grants(grants: Iterable[Grant], containers: int) -> str:
    """Write one entry for each container, empty ones included: the plugin goes by position."""
    entries = [""] * containers
    for grant in grants:
        entries[grant.container] += f"{grant.card},{grant.vendor},{grant.memory_mib},{grant.cores}:"
    return "".join(f"{entry};" for entry in entries)


def decode_grants(text: str) -> tuple[Grant, ...]:
    """Read an assignment. A grant's `container` is the position of its entry."""
    grants = []
    for position, entry in enumerate(text.split(";")):
        for segment in entry.split(":"):
            if "," not in segment:
                continue
            card, vendor, *rest = segment.split(",")
            memory, cores = map(_amount, [*rest, "", ""][:2])
            grant = Grant(container=position, vendor=vendor, card=card, memory_mib=memory, cores=cores)
            if not grant.is_sound:
                raise InputError(f"{quoted(segment)} is not <card>,<vendor>,<memory>,<cores>")
            grants.append(grant)
    return tuple(grants)


def _amount(text: str) -> int:
    if len(text) < 10 and text.isascii() and text.isdigit():
        return int(text)
    number = go_int(text)
    return -1 if number is None else number


def go_json(value: object) -> str:
    """Encode with the keys in the order given, as Go writes a struct."""
    return msgspec.json.encode(value).decode()


def nanoseconds(now: float) -> str:
    return str(round(now * 1000) * 1_000_000)
