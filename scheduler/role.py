"""The scheduler worker. Every one decides; the one that holds the ledger's lease also sends the orders."""

import asyncio
import logging
import time
from contextlib import suppress

from runtime.service import Process, together, uninterrupted, wait_for_event
from scheduler.dispatch.dispatcher import Dispatcher
from scheduler.history.relay import relay_history
from scheduler.ledger import LedgerLostError
from scheduler.ledger.connection import REDIS_ERRORS
from scheduler.sending import send
from scheduler.session import Session, Task, run_attached
from scheduler.telemetry import metrics
from scheduler.telemetry.cluster_metrics import export_cluster_metrics
from scheduler.telemetry.spans import order_spans, round_spans
from scheduler.worker import Worker
from schemas.ledger import Entry

LEAD_SECONDS = 3
_IDLE_SECONDS = 0.25  # Alarms and expired claims write no journal entry, so an idle worker looks this often.

log = logging.getLogger(__name__)


class _LeadLostError(Exception):
    pass


async def run_scheduler(process: Process) -> None:
    await run_attached(process, _decide_forever, _lead_when_free)


async def _decide_forever(session: Session) -> None:
    worker, work = Worker(session.process.name, session.mirror), asyncio.Event()
    session.mirror.listeners.append(lambda entry: work.set() if entry.work else None)
    spans = round_spans(worker)
    while True:
        started = time.perf_counter()
        work.clear()
        if outcome := await uninterrupted(worker.step(session.ledger.clock.now())):
            metrics.count_round(outcome, time.perf_counter() - started)
            if spans:
                spans.decided(outcome, time.perf_counter() - started)
        else:
            await wait_for_event(work, _IDLE_SECONDS)


async def _send_orders(session: Session) -> None:
    dispatcher, changed = Dispatcher(session.mirror.view), asyncio.Event()
    spans = order_spans(session.mirror.view)

    def follow(entry: Entry) -> None:
        dispatcher.follow(entry)
        changed.set()

    session.mirror.listeners.append(follow)
    try:
        while True:
            for order in dispatcher.orders(session.ledger.clock.now()):
                await send(session, order, spans.sending(order) if spans else None)
                metrics.ORDERS_SENT.inc()
            await wait_for_event(changed, 0.1)
    finally:
        session.mirror.listeners.remove(follow)


LEADER_TASKS: tuple[Task, ...] = (_send_orders, relay_history, export_cluster_metrics)


async def _lead_when_free(session: Session) -> None:
    """The lease only saves work: orders are safe to repeat, so two leaders at once do no harm."""
    ledger, name = session.ledger, session.process.name

    async def leads() -> bool:
        metrics.QUEUED.set((await ledger.status()).queued)
        return await ledger.lead(name, LEAD_SECONDS)

    async def renew() -> None:
        while await leads():  # noqa: ASYNC110
            await asyncio.sleep(LEAD_SECONDS / 6)
        raise _LeadLostError

    try:
        while True:
            if await leads():
                with suppress(_LeadLostError), metrics.DISPATCHING.track_inprogress():
                    await together(renew(), *(task(session) for task in LEADER_TASKS))
            await asyncio.sleep(LEAD_SECONDS / 6)
    finally:
        with suppress(LedgerLostError, *REDIS_ERRORS):
            await ledger.lead(name, 0)
