"""The binder: it takes orders from the shared work queue, and carries out many at a time."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import nullcontext, suppress
from typing import Any

import msgspec
from nats.aio.msg import Msg
from prometheus_client import Counter

from binders.assignments import record_assignment
from binders.bind import bind
from binders.context import Context, EpochChecker
from binders.event_recorder import EventWriter
from binders.evict import clear_nomination, evict
from binders.locks import unlock
from binders.notes import annotate_object
from binders.podgroups import tell_group
from binders.queues import tell_queue
from binders.quotas import warn_quota
from binders.resource_claims import release_claim
from binders.spans import order_span
from binders.status import report, void
from binders.usage import save_usage
from binders.volcano import create_queue
from binders.volumes import claim_volumes
from runtime.bus import BUS_ERRORS, ORDERS, ORDERS_A_MESSAGE, SENT_AT, Bus, Feed, connected_bus
from runtime.epochs import Epochs
from runtime.health import Backoff
from runtime.kube import ApiError, Kube, home_namespace
from runtime.service import DRAIN_SECONDS, Process, together
from runtime.tracing import Headers
from runtime.tracing_setup import tracer_for
from runtime.turns import Turns
from schemas.orders import (
    Annotate,
    AnyOrder,
    Bind,
    ClaimVolumes,
    ClearNomination,
    CreateQueue,
    Evict,
    Order,
    RecordAssignment,
    ReleaseClaim,
    Report,
    SaveUsage,
    TellGroup,
    TellQueue,
    Unlock,
    Void,
    WarnQuota,
)

HANDLERS: dict[type[Order], Callable[[Context, Any], Awaitable[None]]] = {
    Annotate: annotate_object,
    Bind: bind,
    Evict: evict,
    ClearNomination: clear_nomination,
    ClaimVolumes: claim_volumes,
    CreateQueue: create_queue,
    Void: void,
    WarnQuota: warn_quota,
    Unlock: unlock,
    Report: report,
    SaveUsage: save_usage,
    TellGroup: tell_group,
    TellQueue: tell_queue,
    RecordAssignment: record_assignment,
    ReleaseClaim: release_claim,
}

_CONSUMER = "binders"
_MOST_AT_ONCE = 128
# Each call under way needs a connection, whose handshake costs as much as ten calls.
_CALLS_AT_ONCE, _LONGEST_TURN_SECONDS = 24, 0.25
_BUSY_ABOVE = 1
_DELIVERY_SECONDS = 2  # An order that took longer sets the clock back, until a prompt one comes.
_LULL_SECONDS = 1  # Orders come in waves, and between two the API server is no less loaded.

FAILED = Counter("allot_orders_failed_total", "Orders that failed and were left to be sent again.")
log = logging.getLogger(__name__)
_decode_order: Callable[[bytes], Order] = msgspec.json.Decoder(AnyOrder).decode


async def run_binder(process: Process) -> None:
    process.health.starting("Kubernetes")
    turns = Turns(_CALLS_AT_ONCE, _LONGEST_TURN_SECONDS)
    async with Kube.of(process.settings, turns) as kube, connected_bus(process) as bus:
        await _Binder(process, kube, bus).run()


class _Binder:
    def __init__(self, process: Process, kube: Kube, bus: Bus) -> None:
        self._health, self._bus, self._tracer = process.health, bus, tracer_for("binder")
        self._running: set[asyncio.Task[None]] = set()  # One for each message.
        self._orders_in_hand, self._order_ended = 0, asyncio.Event()
        self._busy_until = 0.0
        self._epochs = EpochChecker(Epochs(kube, home_namespace(process.settings)))
        events = EventWriter(kube, process.name, self._is_busy)
        self._context = Context(process.settings, kube, self._epochs, events)

    async def run(self) -> None:
        await together(
            self._check_servers(), self._take_orders(), self._context.events.run(), self._epochs.follow()
        )

    def _is_busy(self) -> bool:
        if self._orders_in_hand > _BUSY_ABOVE:
            self._busy_until = time.monotonic() + _LULL_SECONDS
        return time.monotonic() < self._busy_until

    async def _check_servers(self) -> None:
        """Recreate the queue if NATS has lost it, and keep readiness true to both servers."""
        backoff = Backoff(longest=2)
        while True:
            try:
                await self._bus.ensure_consumer(
                    ORDERS, _CONSUMER, ack_wait=30, max_deliver=2, max_ack_pending=-1
                )
                self._health.up("the ORDERS stream")
                await self._epochs.read()
                self._health.up("Kubernetes")
            except ApiError as error:
                self._health.down("Kubernetes", error)
            except BUS_ERRORS as error:
                self._health.down("the ORDERS stream", error)
            await backoff.wait()

    async def _take_orders(self) -> None:
        try:
            async with self._bus.feed(ORDERS, _CONSUMER) as feed:
                while True:
                    room = _MOST_AT_ONCE - self._orders_in_hand
                    if room < _MOST_AT_ONCE // 4:
                        self._order_ended.clear()
                        await self._order_ended.wait()
                        continue
                    try:
                        messages = await feed.take(room // ORDERS_A_MESSAGE)
                    except BUS_ERRORS:
                        await asyncio.sleep(1)
                        continue
                    for message in messages:
                        self._begin(feed, message)
        finally:
            if self._running:
                await asyncio.wait(self._running, timeout=DRAIN_SECONDS)

    def _begin(self, feed: Feed, message: Msg) -> None:
        lines = message.data.split(b"\n")

        async def carry_out_all() -> None:
            await asyncio.gather(*(self._carry_out(line, message.headers) for line in lines))
            # Also after a failure: workers send an order again until facts show its outcome.
            with suppress(*BUS_ERRORS):
                await feed.ack(message)

        self._orders_in_hand += len(lines)
        task = asyncio.create_task(carry_out_all())
        self._running.add(task)
        task.add_done_callback(self._running.discard)

    async def _carry_out(self, line: bytes, headers: Headers | None) -> None:
        try:
            order = _decode_order(line)
            if sent_at := (headers or {}).get(SENT_AT):
                self._context.clock.correct(float(sent_at), at_most_seconds_old=_DELIVERY_SECONDS)
            with order_span(self._tracer, order, headers) if self._tracer else nullcontext():
                await HANDLERS[type(order)](self._context, order)
        except ApiError as error:
            FAILED.inc()
            if error.status:
                log.warning("Kubernetes failed an order: %s", error, extra={"order": type(order).__name__})
            else:
                self._health.down("Kubernetes", error)
        except msgspec.DecodeError as error:
            FAILED.inc()
            log.error("set aside an order that cannot be read: %s", error, extra={"start": line[:200]})
        except Exception:  # One order's fault must not hold up the others.
            FAILED.inc()
            log.exception("an order failed")
        self._orders_in_hand -= 1
        self._order_ended.set()
