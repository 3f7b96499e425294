"""Puts orders on the ORDERS stream."""

from contextlib import suppress

import msgspec

from runtime.bus import BUS_ERRORS, ORDERS, SENT_AT
from runtime.tracing import Headers
from scheduler.session import Session
from schemas.orders import Order


async def send(session: Session, order: Order, trace: Headers | None = None) -> None:
    """No acknowledgement is awaited: an order that gets lost is still wanted, and is sent again."""
    headers = {SENT_AT: f"{session.ledger.clock.now():.6f}", **(trace or {})}
    with suppress(*BUS_ERRORS):
        await session.bus.client.publish(ORDERS.subject, msgspec.json.encode(order), headers=headers)
