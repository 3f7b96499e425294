"""Makes a fact small enough to send, and keeps as much of it as can be kept."""

from typing import Any, TypeVar

import msgspec
from msgspec.structs import asdict, replace

from schemas.fact import Fact, Record
from schemas.text import shortened

_IDENTITY = ("uid", "name", "version", "namespace", "problem")

_SMALL_BYTES = 300  # A part of this size always stays, and so does any name.

_R = TypeVar("_R", bound=Record)


def shrunk(fact: Fact, most_bytes: int) -> Fact:
    """Shorten its texts. If that is not enough, drop its largest parts, and mark it as unreadable."""
    fact = with_short_texts(fact)
    if _size(fact) <= most_bytes:
        return fact
    fact = replace(fact, problem=f"its scheduling fields exceed {most_bytes >> 10} KiB")
    blank = type(fact)(uid=fact.uid, name=fact.name, version=fact.version)
    parts = {name: part for name, part in asdict(fact).items() if name not in _IDENTITY}
    large = [name for name, part in parts.items() if _size(part) > _SMALL_BYTES]
    for name in sorted(large, key=lambda name: (name in fact.vital, -_size(parts[name]))):
        excess = _size(fact) - most_bytes
        if excess <= 0:
            break
        part = parts[name]
        rest = _without_largest(part, excess) if isinstance(part, dict) else getattr(blank, name)
        fact = replace(fact, **{name: rest})
    return fact


def with_short_texts(record: _R) -> _R:
    """A text of such a length names nothing, so shortening it alters no decision."""
    changes: dict[str, Any] = {}
    for name, part in asdict(record).items():
        if isinstance(part, str):
            changes[name] = shortened(part)
        elif isinstance(part, Record):
            changes[name] = with_short_texts(part)
    return replace(record, **changes)


def _without_largest(entries: dict[str, Any], excess: int) -> dict[str, Any]:
    kept = dict(entries)
    for size, key in sorted(
        ((_size(key) + _size(value), key) for key, value in entries.items()), reverse=True
    ):
        if excess <= 0:
            break
        del kept[key]
        excess -= size
    return kept


def _size(part: object) -> int:
    return len(msgspec.json.encode(part))
