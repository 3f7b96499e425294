"""ResourceQuotas, and what their limits mean."""

import math
from collections.abc import Container
from typing import NamedTuple, Self

import msgspec

from schemas.errors import InputError
from schemas.fact import Fact, Json, annotations_of, identity
from schemas.quantity import LARGEST_AMOUNT, parse_quantity
from schemas.scopes import Scope, read_scopes
from schemas.vendors.vendor import Vendor

WARNING = "allot.io/quota-warning"  # On a quota: what Allot found doubtful in it.

# As a count of MiB this is a thousand large cards, and as bytes it is less than any model.
_BYTES_FROM = 100_000_000


class Quota(Fact, frozen=True, kw_only=True, tag="resourcequota"):
    # Extended resource -> its `limits.` entry as written. Kubernetes accepts these, and ignores them.
    hard: dict[str, str] = {}
    scopes: tuple[Scope, ...] = ()  # It covers the pods that all of them select.
    warning: str = ""

    def essence(self) -> Self:
        return msgspec.structs.replace(self, version="", warning="")

    def signals(self) -> tuple[str, ...]:
        return (quotas_signal(self.namespace),)


def quotas_signal(namespace: str) -> str:
    return f"quotas-in/{namespace}"


def read_quota(raw: Json, wanted: Container[str]) -> Quota | None:
    """Reduce a quota, or return None for one that says nothing about devices."""
    spec = raw.get("spec") or {}
    hard = {
        key.removeprefix("limits."): str(amount)
        for key, amount in (spec.get("hard") or {}).items()
        if key.startswith("limits.") and "/" in key
    }
    warning = annotations_of(raw).get(WARNING, "")
    try:
        for amount in hard.values():
            parse_quantity(amount)
    except InputError as error:
        # With its warning, which would otherwise be written again and again.
        return Quota(**identity(raw), problem=str(error), warning=warning)
    if not (hard or warning):
        return None
    return Quota(**identity(raw), hard=hard, scopes=read_scopes(spec), warning=warning)


class Reading(NamedTuple):
    amount: int
    doubt: str = ""  # Why the writer may have meant something else.


def read_count(text: str) -> int:
    return _bounded(math.floor(parse_quantity(text)))


def read_memory(text: str, vendor: Vendor) -> Reading:
    """Return a memory limit in MiB.

    The API server shortens 20000 to 20k and 2000000 to 2M, so a decimal suffix alone does not mean bytes.
    """
    value, mib_per_unit = parse_quantity(text), vendor.limit_mib(1)
    as_units, as_bytes = _bounded(vendor.limit_mib(read_count(text))), _bounded(math.floor(value / 2**20))
    if text.endswith("i") and not text.endswith("Ki"):
        return Reading(as_bytes)
    unit = "MiB" if mib_per_unit == 1 else f"units of {mib_per_unit} MiB"
    if value >= _BYTES_FROM:
        amount, meaning = as_bytes, f"bytes, not as {unit}"
    elif text.endswith(("Ki", "M")):
        amount, meaning = as_units, f"{unit}, not as bytes"
    else:
        return Reading(as_units)
    return Reading(amount, f"{text} is ambiguous, and is read as {meaning}. To confirm it, write {amount}Mi")


def _bounded(amount: int) -> int:
    return max(0, min(amount, LARGEST_AMOUNT))
