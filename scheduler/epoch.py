"""Gives each life of the ledger its epoch and its consumer, and ends a life that has missed something.

Every fault has the same cure: a new life, a new epoch, and fresh lists from Kubernetes.
"""

import logging
from contextlib import suppress

import msgspec
from nats.js.api import DeliverPolicy
from nats.js.errors import NotFoundError

from runtime.bus import BUS_ERRORS, EPOCH_SUBJECT, EVENTS, ORDERS, Bus
from runtime.health import Backoff, Health
from runtime.service import wait_for_event
from scheduler.freshness import FreshnessMeter
from scheduler.ledger import LedgerLostError
from scheduler.ledger.redis import RedisLedger
from scheduler.telemetry import metrics
from schemas.events import EpochReply, EpochRequest
from schemas.kinds import KINDS

_WATCHER = "an active watcher"
_LOOK_SECONDS = 0.5
_ADVANCE_SECONDS = 8  # It takes three calls to the API server, and asking again restarts the lists.

log = logging.getLogger(__name__)


def consumer_of(ledger: RedisLedger) -> str:
    return f"ledger-{ledger.life}"


async def ask_watcher(bus: Bus, life: str = "") -> EpochReply | None:
    """Return None if no watcher answers."""
    try:
        message = await bus.client.request(
            EPOCH_SUBJECT, msgspec.json.encode(EpochRequest(life=life)), _ADVANCE_SECONDS if life else 2
        )
        return msgspec.json.decode(message.data, type=EpochReply)
    except (*BUS_ERRORS, msgspec.DecodeError):
        return None


class EpochGuard:
    def __init__(self, ledger: RedisLedger, bus: Bus, health: Health) -> None:
        self._ledger, self._bus, self._health = ledger, bus, health
        self.consumer = consumer_of(ledger)
        self._freshness = FreshnessMeter()

    async def establish(self) -> str:
        """Return this life's epoch, asking for one if it has none."""
        backoff = Backoff(first=0.05, longest=0.5)
        while not (epoch := (await self._ledger.status()).epoch):
            await self._ledger.stay()
            # The consumer comes first, so that it misses nothing of the lists that the new epoch starts.
            consumer = await self._bus.ensure_consumer(
                EVENTS, self.consumer, deliver_policy=DeliverPolicy.NEW, ack_wait=3, inactive_threshold=600
            )
            if offered := await self._ask(self._ledger.life):
                start = consumer.delivered.stream_seq if consumer.delivered else 0
                await self._ledger.adopt(offered, [kind.name for kind in KINDS], start)
            else:
                self._health.down(_WATCHER, "none answers on NATS. Is `allot watcher` running?")
                await backoff.wait()
        self._health.up(_WATCHER)
        return epoch

    async def watch(self, epoch: str) -> None:
        """Raise LedgerLostError when this life has ended, or must."""
        async with self._bus.nudges() as nudged:
            while True:
                await wait_for_event(nudged, _LOOK_SECONDS)
                await self._look(epoch)

    async def _look(self, epoch: str) -> None:
        await self._ledger.stay(freshness=self._freshness.reading())
        status = await self._ledger.status()
        metrics.QUEUED.set(status.queued)
        with suppress(*BUS_ERRORS):  # NATS is away, and whether anything is lost shows when it is back.
            if fault := await self._fault(epoch, status.applied):
                log.warning("rebuilding the ledger: %s", fault)
                await self._ledger.open(ending=self._ledger.life)
                raise LedgerLostError

    async def _fault(self, epoch: str, applied: int) -> str | None:
        await self._bus.ensure(ORDERS)
        stream = await self._bus.ensure(EVENTS)
        if stream.state.last_seq < applied:
            return "NATS has begun its stream anew"
        try:
            consumer = await self._bus.consumer(EVENTS, self.consumer)
        except NotFoundError:
            return "NATS has lost its consumer"
        # A message is acknowledged only after it is applied, so the ledger, read last, cannot be behind.
        passed = max(stream.state.first_seq - 1, consumer.ack_floor.stream_seq if consumer.ack_floor else 0)
        applied = (await self._ledger.status()).applied
        if passed > applied:
            return "NATS has dropped events that were not applied"
        self._freshness.advance(stream.state.last_seq, applied)
        current = await self._ask("")
        return "another epoch is in force" if current not in (None, epoch) else None

    async def _ask(self, life: str) -> str | None:
        asked_at = self._ledger.clock.now()
        reply = await ask_watcher(self._bus, life)
        if not life:
            self._freshness.hear(reply, asked_at)
        return reply.epoch if reply else None
