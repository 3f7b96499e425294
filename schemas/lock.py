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
    since: int | None = None  # None if the value is malformed.
    namespace: str = ""
    pod: str = ""  # Empty in the legacy form.
    ticket: Ticket | None = None  # None if Allot did not take it.


def lock_value(ticket: Ticket, now: float) -> str:
    return f"{write_time(now)},{ticket.namespace},{ticket.name}"


def read_lock(annotations: Mapping[str, str]) -> Lock:
    value = annotations.get(keys.NODE_LOCK, "")
    if not value:
        return Lock()
    stamp, *holder = value.split(",")
    if len(holder) != 2:
        return Lock(value=value, since=None if holder else read_time(stamp))
    try:
        beside = msgspec.json.decode(annotations.get(keys.LOCK_TICKET, ""), type=LockTicket)
        ticket = beside.ticket if beside.lock == value else None
    except msgspec.DecodeError:
        ticket = None
    return Lock(value=value, since=read_time(stamp), namespace=holder[0], pod=holder[1], ticket=ticket)
