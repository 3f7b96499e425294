"""Moments as users type them, and as the tools print them."""

import re
from datetime import UTC, datetime, time, timedelta
from enum import IntEnum

from schemas.errors import InputError
from schemas.text import quoted

DAY = 86400

_UNITS = {"d": DAY, "h": 3600, "m": 60, "s": 1, "ms": 0.001}
_PART = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,9})?) ?(ms|[dhms]) ?")
_UNIX = re.compile(r"[0-9]{10}(\.[0-9]{1,9})?")
_CLOCK = re.compile(r"[0-9]{1,2}:.*")


class Direction(IntEnum):
    FORWARDS = 1
    BACKWARDS = -1


def read_duration(text: str) -> float | None:
    text = text.strip().lower()
    if not text or _PART.sub("", text):
        return None
    return sum(float(number) * _UNITS[unit] for number, unit in _PART.findall(text))


def is_time_of_day(text: str) -> bool:
    return bool(_CLOCK.fullmatch(text.strip()))


def read_moment(text: str, flag: str, origin: float, direction: Direction) -> float:
    """Read a time. A duration, or a time of day, counts from `origin` in that direction."""
    text = text.strip()
    sign = "+" if direction == Direction.FORWARDS else "-"
    if (seconds := read_duration(text.removeprefix(sign))) is not None:
        return origin + direction * seconds
    if _UNIX.fullmatch(text):
        return float(text)
    try:
        if is_time_of_day(text):
            with_two_digit_hour = text if text[2] == ":" else f"0{text}"
            return _next_on_the_clock(with_two_digit_hour.upper(), origin, direction)
        moment = datetime.fromisoformat(text.upper())
    except (ValueError, IndexError):
        raise InputError(
            f"{flag} is {quoted(text)}. Give a duration like 90s or 2h, a time of day in UTC like 03:15:20, "
            "or a date and time like 2027-01-31T03:15:20+01:00"
        ) from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _next_on_the_clock(text: str, origin: float, direction: Direction) -> float:
    clock = time.fromisoformat(text)
    start = datetime.fromtimestamp(origin, clock.tzinfo or UTC)
    moment = datetime.combine(start, clock, start.tzinfo)
    # A second of slack, so that the origin's own time, typed without its fraction, means the same day.
    if direction * (moment - start) < timedelta(seconds=-1):
        moment += timedelta(days=direction)
    return moment.timestamp()


def show_moment(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def show_clock(at: float) -> str:
    return show_moment(at)[11:-1]
