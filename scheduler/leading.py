"""What the one worker that holds the ledger's lease does besides deciding."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from runtime.service import together, wait_for_event
from scheduler.dispatch.dispatcher import Dispatcher
from scheduler.history.relay import relay_history
from scheduler.ledger import LedgerLostError
from scheduler.ledger.connection import REDIS_ERRORS
from scheduler.sending import send
from scheduler.session import Session, Task
from scheduler.telemetry import metrics
from scheduler.telemetry.cluster_metrics import export_cluster_metrics
from scheduler.telemetry.spans import OrderSpans, order_spans
from schemas.ledger import Entry
from schemas.orders import Order

LEAD_SECONDS = 3
_FOLLOW_SECONDS = 0.2  # When the leader stops, nothing is bound until a follower has looked.


class _LeadLostError(Exception):
    pass


async def send_orders(session: Session, is_on_duty: Callable[[], bool] = lambda: True) -> None:
    dispatcher, changed = Dispatcher(session.mirror.view), asyncio.Event()
    spans = order_spans(session.mirror.view)

    def follow(entry: Entry) -> None:
        dispatcher.follow(entry)
        changed.set()

    session.mirror.listeners.append(follow)
    try:
        while True:
            if is_on_duty() and (orders := dispatcher.orders(session.ledger.clock.now())):
                await _send_all(session, orders, spans)
            await wait_for_event(changed, 0.1)
    finally:
        session.mirror.listeners.remove(follow)


async def _send_all(session: Session, orders: list[Order], spans: OrderSpans | None) -> None:
    untraced = []
    for order in orders:
        if spans and (trace := spans.sending(order)):
            await send(session, order, trace=trace)  # Its trace is in the headers, so it travels alone.
        else:
            untraced.append(order)
    await send(session, *untraced)
    metrics.ORDERS_SENT.inc(len(orders))


LEADER_TASKS: tuple[Task, ...] = (send_orders, relay_history, export_cluster_metrics)


async def lead_when_free(session: Session) -> None:
    """The lease only saves work: orders are safe to repeat, so two leaders at once do no harm."""
    ledger, name = session.ledger, session.process.name

    async def renew() -> None:
        while await ledger.lead(name, LEAD_SECONDS):  # noqa: ASYNC110
            await asyncio.sleep(LEAD_SECONDS / 6)
        raise _LeadLostError

    try:
        while True:
            if await ledger.lead(name, LEAD_SECONDS):
                with suppress(_LeadLostError), metrics.DISPATCHING.track_inprogress():
                    await together(renew(), *(task(session) for task in LEADER_TASKS))
            await asyncio.sleep(_FOLLOW_SECONDS)
    finally:
        with suppress(LedgerLostError, *REDIS_ERRORS):
            await ledger.lead(name, 0)
