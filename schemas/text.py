"""Small values as Go programs write them, and text that is safe to show."""

import re
from datetime import UTC, datetime
from hashlib import blake2b

import msgspec

LONGEST_TEXT = 8192

_BOOLEANS = dict.fromkeys(("1", "t", "T", "TRUE", "true", "True"), True) | dict.fromkeys(
    ("0", "f", "F", "FALSE", "false", "False"), False
)
_INTEGER = re.compile(r"[+-]?0*[0-9]{1,19}")
_ENCODER = msgspec.json.Encoder(order="deterministic")


def go_bool(text: str) -> bool | None:
    return _BOOLEANS.get(text)


def go_int(text: str) -> int | None:
    """Parse a base-10 int64. Python's int() also takes spaces, underscores and any size."""
    if not _INTEGER.fullmatch(text) or len(text) > 100:
        return None
    return number if -(2**63) <= (number := int(text)) < 2**63 else None


def comma_list(text: str) -> tuple[str, ...]:
    return tuple(item for part in text.split(",") if (item := part.strip()))


def read_time(text: str | None) -> int | None:
    """Return the Unix seconds of an RFC 3339 time, or None if it is absent or not one."""
    if not text:
        return None
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    return int(moment.timestamp()) if moment.tzinfo else None


def read_seconds(value: int | None, default: int) -> int:
    """Kubernetes allows 64 bits, and a time that far ahead has no date."""
    return default if value is None else min(max(value, 0), 2**32)


def write_time(seconds: float, *, micro: bool = False) -> str:
    pattern = "%Y-%m-%dT%H:%M:%S.%fZ" if micro else "%Y-%m-%dT%H:%M:%SZ"
    return datetime.fromtimestamp(seconds, UTC).strftime(pattern)


def to_json(value: object) -> str:
    """Encode with sorted keys, so that equal values give equal text in every process."""
    return _ENCODER.encode(value).decode()


def digest(value: object) -> str:
    return blake2b(_ENCODER.encode(value), digest_size=10).hexdigest()


def quoted(text: object, limit: int = 80) -> str:
    """Show a user's text inside a message: bounded, and with control characters escaped."""
    shown = str(text)
    return repr(shown if len(shown) <= limit else shown[:limit] + "...")


def shortened(text: str) -> str:
    """Bound a text that is stored or sent. Doing so twice changes nothing more."""
    return text if len(text) <= LONGEST_TEXT else text[: LONGEST_TEXT - 3] + "..."


def printable(text: str) -> str:
    """Escape whatever a terminal would act on."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
