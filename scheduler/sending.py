"""Puts orders on the ORDERS stream."""

import logging
from collections.abc import Iterator
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from runtime.bus import BUS_ERRORS, ORDERS, SENT_AT
from runtime.tracing import Headers
from scheduler.session import Session
from scheduler.set_aside import FAILED
from schemas.orders import Bind, ClaimVolumes, Evict, Order, Void

log = logging.getLogger(__name__)


async def send(session: Session, order: Order, trace: Headers | None = None) -> None:
    """No acknowledgement is awaited: an order that gets lost is still wanted, and is sent again."""
    headers = {SENT_AT: f"{session.ledger.clock.now():.6f}", **(trace or {})}
    with suppress(*BUS_ERRORS):
        for data in messages_for(order, session.bus.largest_message(ORDERS)):
            await session.bus.client.publish(ORDERS.subject, data, headers=headers)


def messages_for(order: Order, most_bytes: int) -> Iterator[bytes]:
    """Yield the order or, if it is too large, what can be done in its place."""
    data = msgspec.json.encode(order)
    if len(data) <= most_bytes:
        yield data
    elif isinstance(order, Evict) and len(msgspec.json.encode(order.binds)) > most_bytes // 2:
        yield from messages_for(replace(order, binds=order.binds[: len(order.binds) // 2]), most_bytes)
    elif isinstance(order, Evict) and len(order.victims) > 1:
        half = len(order.victims) // 2
        for victims in (order.victims[:half], order.victims[half:]):
            yield from messages_for(replace(order, victims=victims), most_bytes)
    elif isinstance(order, Bind | ClaimVolumes):
        message = (
            f"the pod's assignment takes {len(data) >> 10} KiB, and NATS carries {most_bytes >> 10}. "
            "Give it fewer containers with devices, or fewer volumes"
        )
        yield msgspec.json.encode(
            Void(ticket=order.ticket, node=order.node, message=message, avoid_node=True)
        )
    else:
        FAILED.inc()
        log.error(
            "set aside an order that NATS cannot carry. Raise its max_payload", extra={"start": data[:200]}
        )
