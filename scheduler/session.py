"""A process's attachment to one life of the ledger, renewed whenever that life or a connection ends."""

import asyncio
import gc
import logging
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import Any

from redis.asyncio import Redis
from redis.exceptions import OutOfMemoryError

from runtime.bus import BUS_ERRORS, Bus, connected_bus
from runtime.health import Backoff
from runtime.release import reading_of, was_read_as
from runtime.service import Process, together
from scheduler.commits import config_hash
from scheduler.epoch import EpochGuard, ask_watcher
from scheduler.intake import Intake
from scheduler.ledger import JournalGapError, LedgerLostError, LedgerTakenError
from scheduler.ledger.connection import REDIS_ERRORS, connect_redis
from scheduler.ledger.redis import RedisLedger
from scheduler.mirror import Mirror
from scheduler.redis_guard import RedisGuard
from scheduler.telemetry import metrics
from schemas.text import digest

_LEDGER = "the ledger"
_STANDBY_SECONDS = 0.2

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Session:
    process: Process
    bus: Bus
    ledger: RedisLedger
    mirror: Mirror  # Complete, and followed in the background.


Task = Callable[[Session], Coroutine[Any, Any, None]]


async def run_attached(process: Process, *tasks: Task, guest: bool = False) -> None:
    """Run the tasks for as long as the ledger is whole, and again each time that it has been rebuilt.

    A guest only uses the ledger. It applies no events, and never starts a life.
    """
    process.health.starting(_LEDGER)
    async with connect_redis(process.settings) as redis, connected_bus(process) as bus:
        guard = RedisGuard(redis, process.health)
        if guest:
            await _attach_forever(process, bus, redis, guard, tasks, guest=True)
        else:
            await together(guard.check_forever(), _attach_forever(process, bus, redis, guard, tasks))


async def _attach_forever(
    process: Process, bus: Bus, redis: Redis, guard: RedisGuard, tasks: tuple[Task, ...], guest: bool = False
) -> None:
    async def note_room(_: Session) -> None:
        guard.note_room()

    def new_client() -> RedisLedger:
        policy = process.settings.policy
        return RedisLedger(
            redis, config_hash=config_hash(policy), tenant=process.name, policy_hash=digest(policy)
        )

    health, backoff = process.health, Backoff(longest=1)
    ledger = new_client()
    try:
        while True:
            health.starting(_LEDGER)
            try:
                await guard.check()
                await (ledger.visit() if guest else _open_when_free(process, bus, ledger))
                health.up("Redis")
                await (_use if guest else _keep_and_use)(process, bus, ledger, (note_room, *tasks))
            except (LedgerLostError, LedgerTakenError, JournalGapError):
                log.log(logging.DEBUG if guest else logging.INFO, "this view of the ledger has ended")
                if guest:
                    await asyncio.sleep(0.1)
                elif await guard.is_evicting():
                    await guard.make_room(ledger)
            except OutOfMemoryError:
                await guard.make_room(ledger)
            except BUS_ERRORS as error:
                health.down("JetStream", error)
                await backoff.wait()
            except REDIS_ERRORS as error:
                health.down("Redis", f"{process.settings.redis_url}: {error}")
                await backoff.wait()
            # What still holds the old client, such as a call of the extender, must not reach the new life.
            ledger = new_client()
    finally:
        if not guest:
            with suppress(LedgerLostError, TimeoutError, *REDIS_ERRORS):
                await asyncio.wait_for(ledger.stay(leaving=True), 1)


async def _open_when_free(process: Process, bus: Bus, ledger: RedisLedger) -> None:
    """Stand by until the workers with another config have all gone, or the watcher has turned from them."""
    health, reading = process.health, reading_of(process.settings.policy)
    is_watchers_reading = False
    for tries in count():
        with suppress(LedgerTakenError):
            await ledger.open(reading=reading if is_watchers_reading else "")
            health.starting(_LEDGER)
            return
        if not tries:
            log.warning("standing by: workers with other settings, or of another release, hold the ledger")
            health.up("Redis")
        elif is_watchers_reading:
            health.up(_LEDGER)  # So that a rolling update goes on, and ends those workers.
        else:
            # If they ended now, the ledger would be rebuilt for this worker, and again for its watcher.
            health.down(
                _LEDGER, "no active watcher has this worker's release and vendors. Update the watchers"
            )
        await asyncio.sleep(_STANDBY_SECONDS)
        reply = await ask_watcher(bus)
        is_watchers_reading = reply is not None and was_read_as(reply.epoch, reading)


async def _keep_and_use(process: Process, bus: Bus, ledger: RedisLedger, tasks: tuple[Task, ...]) -> None:
    guard = EpochGuard(ledger, bus, process.health)
    epoch = await guard.establish()
    process.health.up("JetStream")
    intake = Intake(ledger, process.settings.policy, epoch)
    await together(guard.watch(epoch), intake.run(bus, guard.consumer), _use(process, bus, ledger, tasks))


async def _use(process: Process, bus: Bus, ledger: RedisLedger, tasks: tuple[Task, ...]) -> None:
    while not (await ledger.status()).ready:  # noqa: ASYNC110  Another worker may complete the lists.
        await asyncio.sleep(0.05)
    gc.collect()  # The last life's view has cycles, and would stay beside the new one.
    mirror = await Mirror.load(ledger, process.settings.policy)
    metrics.LIVES.inc()
    process.health.up("JetStream")
    process.health.up(_LEDGER)
    view = mirror.view
    log.info("ready", extra={"epoch": view.epoch, "nodes": len(view.nodes), "pods": len(view.pods)})
    session = Session(process, bus, ledger, mirror)
    await together(mirror.follow_forever(), _keep_time(ledger), *(task(session) for task in tasks))


async def _keep_time(ledger: RedisLedger) -> None:
    while True:
        await ledger.read_clock()
        await asyncio.sleep(1)
