"""Keeps a worker's other duties going while a long decision holds its event loop.

The core changes its view as it tries plans, so nothing else can use that view meanwhile. The deputy is a
thread with its own connections and view. It has neither until a round has become long.
"""

import asyncio
import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from runtime.bus import BUS_ERRORS, ORDERS, Bus, connected_bus
from runtime.event_loop import run_loop
from runtime.service import Process, together
from scheduler.epoch import consumer_of
from scheduler.intake import Intake
from scheduler.leading import LEAD_SECONDS, send_orders
from scheduler.ledger import JournalGapError, LedgerLostError
from scheduler.ledger.connection import REDIS_ERRORS, connect_redis
from scheduler.ledger.redis import RedisLedger
from scheduler.mirror import Mirror
from scheduler.session import Session
from scheduler.telemetry import metrics
from schemas.errors import InputError

_LONG_SECONDS = 1  # Leaves time to renew the leader's lease.
_LINGER_SECONDS = 30  # One long round is often followed by another, and a view is costly to load.
_LOOK_SECONDS = 0.1

log = logging.getLogger(__name__)


class _DismissedError(Exception):
    pass


class Deputy:
    def __init__(self, session: Session) -> None:
        # Under the worker's name, so that they share its lease, but with a health of its own.
        self._process = Process(session.process.settings, name=session.process.name)
        self._life = session.ledger.life
        self._round_began: float | None = None
        self._leads = False
        self._ended = threading.Event()

    @contextmanager
    def covering(self) -> Iterator[None]:
        """Surround a round."""
        self._round_began = time.monotonic()
        try:
            yield
        finally:
            self._round_began = None

    async def run(self) -> None:
        try:
            await asyncio.to_thread(self._stand_by)
        finally:
            self._ended.set()

    def _is_needed(self) -> bool:
        began = self._round_began
        return began is not None and time.monotonic() - began > _LONG_SECONDS

    def _is_on_duty(self) -> bool:
        return self._leads and self._is_needed()

    def _stand_by(self) -> None:
        while not self._ended.wait(_LOOK_SECONDS):
            if self._is_needed():
                try:
                    run_loop(together(self._step_in(), self._await_dismissal()))
                except _DismissedError:
                    pass
                except (LedgerLostError, JournalGapError, InputError, *BUS_ERRORS, *REDIS_ERRORS):
                    self._ended.wait(1)  # The worker meets the same fault, and reports it.

    async def _await_dismissal(self) -> None:
        needed_at = time.monotonic()
        while not self._ended.is_set() and time.monotonic() - needed_at < _LINGER_SECONDS:
            await asyncio.sleep(_LOOK_SECONDS)
            if self._is_needed():
                needed_at = time.monotonic()
        raise _DismissedError

    async def _step_in(self) -> None:
        async with connect_redis(self._process.settings) as redis:
            ledger = RedisLedger(redis, tenant=self._process.name)
            ledger.life = self._life
            await ledger.read_clock()
            await together(self._renew_leases(ledger), self._work(ledger))

    async def _renew_leases(self, ledger: RedisLedger) -> None:
        while True:
            if self._is_needed():
                await ledger.stay(deciding=self._process.name)
                self._leads = await ledger.lead(self._process.name, LEAD_SECONDS)
                await asyncio.sleep(LEAD_SECONDS / 6)
            else:
                await asyncio.sleep(_LOOK_SECONDS)

    async def _work(self, ledger: RedisLedger) -> None:
        """It applies events too: a node's next order waits for the fact that its lock is free."""
        epoch = (await ledger.status()).epoch
        metrics.DEPUTIES.inc()
        log.warning("a round has taken over %d s, so a second thread stands in", _LONG_SECONDS)
        async with connected_bus(self._process) as bus:
            intake = Intake(ledger, self._process.settings.policy, epoch)
            await together(intake.run(bus, consumer_of(ledger)), self._dispatch(ledger, bus))

    async def _dispatch(self, ledger: RedisLedger, bus: Bus) -> None:
        while not self._leads:  # noqa: ASYNC110
            await asyncio.sleep(_LOOK_SECONDS)
        await bus.ensure(ORDERS)  # So that this connection knows how large an order may be.
        mirror = await Mirror.load(ledger, self._process.settings.policy)
        session = Session(self._process, bus, ledger, mirror)
        await together(mirror.follow_forever(), send_orders(session, self._is_on_duty))
