"""The text formats of HAMi's node registration and pod assignment."""

from collections.abc import Iterable
from typing import Annotated

import msgspec

from schemas.errors import InputError
from schemas.seat import Grant
from schemas.text import go_bool, go_int, quoted
from schemas.vendors.cards import Card

MOST_CARDS = 256
LARGEST_NUMBER = 2**31 - 1

_Number = Annotated[int, msgspec.Meta(ge=0, le=LARGEST_NUMBER)]


class _Registered(msgspec.Struct):
    """A card in the JSON form. The plugin leaves out every zero value."""

    id: Annotated[str, msgspec.Meta(pattern=r"^[^,:;]+$")]
    count: _Number = 0
    devmem: _Number = 0
    devcore: _Number = 0
    type: str = ""
    numa: Annotated[int, msgspec.Meta(ge=-1, le=LARGEST_NUMBER)] = 0
    health: bool = False
    index: _Number = 0
    mode: str = ""


def decode_cards(text: str) -> tuple[Card, ...]:
    """Read a registration in either form. One bad card voids the whole value."""
    try:
        if text.lstrip().startswith("["):
            entries = msgspec.json.decode(text, type=list[_Registered])
        else:
            entries = msgspec.convert(_legacy_entries(text), list[_Registered])
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(str(error)) from None
    if len(entries) > MOST_CARDS:
        raise InputError(f"it lists {len(entries)} cards, and the limit is {MOST_CARDS}")
    if len({entry.id for entry in entries}) < len(entries):
        raise InputError("it lists a card twice")
    return tuple(
        Card(
            id=entry.id,
            index=entry.index,
            model=entry.type,
            memory_mib=entry.devmem,
            cores=entry.devcore,
            slots=entry.count,
            numa=entry.numa,
            mode=entry.mode,
            healthy=entry.health,
        )
        for entry in entries
    )


def _legacy_entries(text: str) -> list[dict[str, object]]:
    if ":" not in text:
        raise InputError("it is neither a JSON array nor a list of cards that each end in ':'")
    entries: list[dict[str, object]] = []
    for segment in filter(None, text.split(":")):
        values = segment.split(",")
        if len(values) not in (7, 9):
            raise InputError(f"{quoted(segment)} has {len(values)} fields, not 7 or 9")
        fields = {"index": "0", "mode": "hami-core"}
        fields.update(zip(_Registered.__struct_fields__, values, strict=False))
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
            memory, cores = (-1 if (n := go_int(field)) is None else n for field in [*rest, "", ""][:2])
            grant = Grant(container=position, vendor=vendor, card=card, memory_mib=memory, cores=cores)
            if not grant.is_sound:
                raise InputError(f"{quoted(segment)} is not <card>,<vendor>,<memory>,<cores>")
            grants.append(grant)
    return tuple(grants)
