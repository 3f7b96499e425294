"""A void that admission does not let onto its pod waits on the order's node, until it does.

An order takes its node's lock first, and then sees the annotation. So one that is listed there never lands.
"""

from collections.abc import Mapping, Sequence

import msgspec

from schemas import keys
from schemas.lock import Ticket
from schemas.orders import Void
from schemas.text import to_json

MOST_WITHDRAWALS = 64  # On one node.


def read_withdrawals(annotations: Mapping[str, str]) -> tuple[Void, ...]:
    if keys.WITHDRAWN not in annotations:
        return ()
    try:
        return msgspec.json.decode(annotations[keys.WITHDRAWN], type=tuple[Void, ...])
    except (msgspec.DecodeError, RecursionError):
        return ()


def write_withdrawals(voids: Sequence[Void]) -> str:
    return to_json(voids) if voids else ""


def is_withdrawn(annotations: Mapping[str, str], ticket: Ticket) -> bool:
    """Say whether the node with these annotations bars every order for this version of the pod."""
    listed = (void.ticket for void in read_withdrawals(annotations))
    return any((each.uid, each.version) == (ticket.uid, ticket.version) for each in listed)
