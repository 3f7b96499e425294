"""Kubernetes quantities, in exact arithmetic."""

import math
import re
from fractions import Fraction
from functools import lru_cache

from schemas.errors import InputError
from schemas.text import quoted

# Lua adds in doubles, so amounts stop here (1 PiB of memory) and sums of them stay exact.
LARGEST_AMOUNT = 2**50

_SYNTAX = re.compile(
    r"([+-]?(?:[0-9]{1,40}\.?[0-9]{0,40}|\.[0-9]{1,40}))(?:[eE]([+-]?[0-9]{1,3})|([KMGTPE]i|[numkMGTPE]))?"
)
_SUFFIXES = {
    **{suffix: Fraction(1000) ** power for power, suffix in enumerate(["n", "u", "m", "", *"kMGTPE"], -3)},
    **{f"{letter}i": Fraction(1024**power) for power, letter in enumerate("KMGTPE", 1)},
}


@lru_cache(maxsize=4096)
def parse_quantity(value: str | float) -> Fraction:
    match = _SYNTAX.fullmatch(str(value))
    if not match:
        raise InputError(f"{quoted(value)} is not a Kubernetes quantity; write it like 500m, 2, 16k or 4Gi")
    number, exponent, suffix = match.groups()
    return Fraction(number) * (Fraction(10) ** int(exponent) if exponent else _SUFFIXES[suffix or ""])


@lru_cache(maxsize=4096)
def milli(value: str | float) -> int:
    """Return thousandths, rounded up as the API server's defaulting does."""
    return math.ceil(parse_quantity(value) * 1000)


def accounted(resource: str, thousandths: int) -> int:
    """Round up to the unit that a resource is counted in: millicores for cpu, else whole units."""
    return thousandths if resource == "cpu" else -(-thousandths // 1000)


def show_amount(resource: str, amount: int) -> str:
    """Write an accounted amount as a manifest would."""
    if resource == "cpu":
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    if resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-"):
        if amount and amount % 2**30 == 0:
            return f"{amount >> 30}Gi"
        if amount >= 2**20:
            return f"{amount >> 20}Mi"
    return str(amount)
