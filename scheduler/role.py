"""The scheduler worker. Every one decides; the one that holds the ledger's lease also sends the orders."""

import asyncio
import time

from runtime.service import Process, together, uninterrupted, wait_for_event
from scheduler.deputy import Deputy
from scheduler.leading import lead_when_free
from scheduler.session import Session, run_attached
from scheduler.telemetry import metrics
from scheduler.telemetry.spans import round_spans
from scheduler.worker import Worker

_IDLE_SECONDS = 0.25  # Alarms and expired claims write no journal entry, so an idle worker looks this often.


async def run_scheduler(process: Process) -> None:
    await run_attached(process, _decide, lead_when_free)


async def _decide(session: Session) -> None:
    deputy = Deputy(session)
    await together(_decide_forever(session, deputy), deputy.run())


async def _decide_forever(session: Session, deputy: Deputy) -> None:
    worker, work = Worker(session.process.name, session.mirror, is_live=True), asyncio.Event()
    session.mirror.listeners.append(lambda entry: work.set() if worker.may_have_work(entry) else None)
    spans = round_spans(worker)
    while True:
        started = time.perf_counter()
        work.clear()
        with deputy.covering():
            outcome = await uninterrupted(worker.step(session.ledger.clock.now()))
        if outcome:
            metrics.count_round(outcome, time.perf_counter() - started)
            if spans:
                spans.decided(outcome, time.perf_counter() - started)
        else:
            await wait_for_event(work, _IDLE_SECONDS)
