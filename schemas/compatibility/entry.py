"""One row of the table."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from enum import StrEnum
from typing import Any, NamedTuple

from schemas.fact import Json


class Treatment(StrEnum):
    HONOURED = "Honoured"
    REFUSED = "Refused"  # Its pods wait, and say so.
    REPORTED = "Reported"  # Its pods are placed without it, and the object says so.


class On(StrEnum):
    POD = "pod"
    WORKLOAD = "workload"
    POD_GROUP = "PodGroup"
    QUEUE = "Queue"
    NODE = "node"
    QUOTA = "ResourceQuota"
    OWN_KIND = "kind"


class Form(NamedTuple):
    """What the value of an honoured key must look like. Any other is reported."""

    accepts: Callable[[str], bool]
    words: str


@dataclass(frozen=True)
class Entry:
    treatment: Treatment
    # Labels or annotations, or fields if they begin with "spec.". A field is also found in a list's items.
    keys: tuple[str, ...]
    on: tuple[On, ...]
    text: str  # What Allot does. Unless it is honoured, also the cure.
    _: KW_ONLY
    when: Callable[[Any, Json], bool] | None = (
        None  # Takes the value and the object. Otherwise nothing differs.
    )
    only: str = ""  # `when` in words.
    form: Form | None = None
    noun: str = "{key}"  # What a message calls it. It may have {value} too.


def honoured(keys: str, on: tuple[On, ...], text: str, form: Form | None = None) -> Entry:
    return Entry(Treatment.HONOURED, tuple(keys.split()), on, text, form=form)


def refused(keys: str, on: tuple[On, ...], text: str, **details: Any) -> Entry:
    return Entry(Treatment.REFUSED, tuple(keys.split()), on, text, **details)


def reported(keys: str, on: tuple[On, ...], text: str, **details: Any) -> Entry:
    return Entry(Treatment.REPORTED, tuple(keys.split()), on, text, **details)
