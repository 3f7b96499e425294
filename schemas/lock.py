"""HAMi's node lock, through which a device plugin finds the pod that it is to serve."""

from collections.abc import Mapping

import msgspec

from schemas import keys
from schemas.fact import Record
from schemas.text import read_time, write_time


class Ticket(Record, frozen=True, kw_only=True):
    """Names one attempt to bind a pod. It is dead once the pod is past `version` without its mark."""

    order: str
    namespace: str
    name: str
    uid: str
    version: str


class LockTicket(Record, frozen=True, kw_only=True):
    """Stands beside a lock that Allot took.

    The plugin removes only the lock, so this repeats the lock's value: a later lock is not taken for ours.
    """

    lock: str
    ticket: Ticket


class Lock(Record, frozen=True, kw_only=True):
    value: str = ""  # Empty when the node is free.
    key: str = keys.NODE_LOCK  # The annotation that holds it.
    since: int | None = None  # None if the value is malformed.
    namespace: str = ""
    pod: str = ""  # Empty in the legacy form.
    ticket: Ticket | None = None  # None if Allot did not take it.


def lock_values(ticket: Ticket, now: float) -> dict[str, str]:
    """Return what an order writes to take each of the locks."""
    stamp = write_time(now)
    return {keys.NODE_LOCK: f"{stamp},{ticket.namespace},{ticket.name}"} | dict.fromkeys(
        keys.TIME_LOCKS, stamp
    )


def is_served(annotations: Mapping[str, str]) -> bool:
    """Say whether the plugins have finished with the pod that has these annotations, well or badly."""
    if any(
        annotations.get(key) in ("success", "failed") for key in (keys.BIND_PHASE, keys.VOLCANO_BIND_PHASE)
    ):
        return True
    awaits_another = any(key.endswith("-to-allocate") and "," in text for key, text in annotations.items())
    return annotations.get(keys.ENFLAME_SERVED) == "true" and not awaits_another


def read_lock(annotations: Mapping[str, str]) -> Lock:
    """A node is locked while any of the annotations is set."""
    key = next(filter(annotations.get, (keys.NODE_LOCK, *keys.TIME_LOCKS)), None)
    if key is None:
        return Lock()
    value = annotations[key]
    try:
        beside = msgspec.json.decode(annotations.get(keys.LOCK_TICKET, ""), type=LockTicket)
        ours = beside.lock if key == keys.NODE_LOCK else beside.lock.partition(",")[0]
        ticket = beside.ticket if ours == value else None
    except (msgspec.DecodeError, RecursionError):
        ticket = None
    stamp, *holder = value.split(",")
    if len(holder) != 2:
        return Lock(value=value, key=key, since=None if holder else read_time(stamp), ticket=ticket)
    return Lock(
        value=value, key=key, since=read_time(stamp), namespace=holder[0], pod=holder[1], ticket=ticket
    )
