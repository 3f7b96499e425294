"""Durations as Go's `time.ParseDuration` reads them."""

import re
from fractions import Fraction

_NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9, "m": 60 * 10**9, "h": 3600 * 10**9}
_NANOSECONDS |= dict.fromkeys(("\N{MICRO SIGN}s", "\N{GREEK SMALL LETTER MU}s"), 10**3)
_TERM = re.compile(
    rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(sorted(_NANOSECONDS, key=len, reverse=True))})"
)
_DURATION = re.compile(rf"[-+]?(?:0|(?:{_TERM.pattern})+)")
_LONGEST_TEXT = 100


def signed_seconds(text: str) -> float | None:
    """Return None for text that is not a duration."""
    if len(text) > _LONGEST_TEXT or not _DURATION.fullmatch(text):
        return None
    total = sum(int(Fraction(number) * _NANOSECONDS[unit]) for number, unit in _TERM.findall(text))
    if total >= 2**63:
        return None
    return -total / 10**9 if text.startswith("-") else total / 10**9


def positive_seconds(text: str) -> float | None:
    """Return None also for a duration that is not above zero."""
    seconds = signed_seconds(text)
    return seconds if seconds and seconds > 0 else None
