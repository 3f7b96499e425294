"""Puts orders on the ORDERS stream."""

import logging
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

import msgspec
from msgspec.structs import replace

from runtime.bus import BUS_ERRORS, ORDERS, ORDERS_A_MESSAGE, SENT_AT
from runtime.tracing import Headers
from scheduler.session import Session
from scheduler.set_aside import FAILED
from schemas.orders import Bind, ClaimVolumes, Evict, Order, Void

log = logging.getLogger(__name__)
_latest_sizes = deque[int](maxlen=1024)  # The orders in each message that this process has sent.


async def send(session: Session, *orders: Order, trace: Headers | None = None) -> None:
    """No acknowledgement is awaited: an order that gets lost is still wanted, and is sent again."""
    headers = {SENT_AT: f"{session.ledger.clock.now():.6f}", **(trace or {})}
    with suppress(*BUS_ERRORS):
        for lines in bundles_of(orders, session.bus.largest_message(ORDERS)):
            await session.bus.client.publish(ORDERS.subject, b"\n".join(lines), headers=headers)
            _latest_sizes.append(len(lines))


def orders_in(messages: int) -> int:
    """Estimate the orders in that many unfinished messages, which NATS counts, by the latest ones."""
    sizes = list(islice(reversed(_latest_sizes), messages))
    return sum(sizes) + messages - len(sizes)


def bundles_of(orders: Iterable[Order], most_bytes: int) -> Iterator[list[bytes]]:
    """Yield the lines of each message. A message costs NATS and a binder more than an order in it does."""
    lines: list[bytes] = []
    size = 0
    for order in orders:
        for line in messages_for(order, most_bytes):
            if len(lines) == ORDERS_A_MESSAGE or size + len(line) > most_bytes:
                yield lines
                lines, size = [], 0
            lines.append(line)
            size += len(line) + 1
    if lines:
        yield lines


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
