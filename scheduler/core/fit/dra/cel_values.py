"""Kubernetes' quantities and versions for CEL, as canonical bytes, so that `==` compares them by value."""

import re
from fractions import Fraction
from typing import Any, NamedTuple

from schemas.quantity import parse_quantity

_QUANTITY, _VERSION = b"quantity ", b"version "
_NUMBER = r"(0|[1-9][0-9]{0,17})"
_SEMVER = re.compile(rf"{_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-([0-9A-Za-z.-]+))?(?:\+[0-9A-Za-z.-]+)?")


class Version(NamedTuple):
    """Sorts by precedence."""

    major: int
    minor: int
    patch: int
    is_release: bool
    prerelease: tuple[tuple[bool, int, str], ...]  # Numbers go before words.


def tagged_thousandths(amount: int) -> bytes:
    return _tagged(Fraction(amount, 1000))


def tagged_version(text: str) -> bytes:
    return _VERSION + text.partition("+")[0].encode()


def quantity(text: str) -> bytes:
    return _tagged(parse_quantity(text))


def is_quantity(text: str) -> bool:
    try:
        parse_quantity(text)
    except ValueError:
        return False
    return True


def semver(text: str, normalize: bool = False) -> bytes:
    if not is_semver(text, normalize):
        raise ValueError(f"{text} is no version of the form 1.2.3")
    return tagged_version(_normalized(text) if normalize else text)


def is_semver(text: str, normalize: bool = False) -> bool:
    return bool(_SEMVER.fullmatch(_normalized(text) if normalize else text))


def amount_of(value: bytes | int) -> Fraction:
    if isinstance(value, int):
        return Fraction(value)
    if not value.startswith(_QUANTITY):
        raise ValueError("a version is no quantity")
    return Fraction(value.removeprefix(_QUANTITY).decode())


def version_of(value: bytes) -> Version:
    match = _SEMVER.fullmatch(value.removeprefix(_VERSION).decode())
    if match is None:
        raise ValueError("a quantity is no version")
    words = match[4].split(".") if match[4] else []
    prerelease = tuple((False, int(word), "") if word.isdigit() else (True, 0, word) for word in words)
    return Version(int(match[1]), int(match[2]), int(match[3]), not words, prerelease)


def compare(one: bytes, other: bytes) -> int:
    read: Any = amount_of if one.startswith(_QUANTITY) else version_of
    if read(one) == read(other):
        return 0
    return 1 if read(one) > read(other) else -1


def add(one: bytes, other: bytes | int) -> bytes:
    return _tagged(amount_of(one) + amount_of(other))


def subtract(one: bytes, other: bytes | int) -> bytes:
    return _tagged(amount_of(one) - amount_of(other))


def sign(value: bytes) -> int:
    return compare(value, _tagged(Fraction(0)))


def is_integer(value: bytes) -> bool:
    return amount_of(value).denominator == 1 and abs(amount_of(value)) < 2**63


def as_integer(value: bytes) -> int:
    if not is_integer(value):
        raise ValueError("the quantity is no whole number")
    return int(amount_of(value))


def _tagged(amount: Fraction) -> bytes:
    return _QUANTITY + str(amount).encode()


def _normalized(text: str) -> str:
    """Drop a leading v and leading zeros, and fill in a missing minor or patch."""
    parts = [re.sub(r"^0+(?=[0-9])", "", part) for part in text.removeprefix("v").split(".", 2)]
    return ".".join(parts + ["0"] * (3 - len(parts)))
