"""A process's attachment to one life of the ledger, renewed whenever that life or a connection ends."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any

from runtime.bus import BUS_ERRORS, Bus, connected_bus
from runtime.health import Backoff
from runtime.service import Process, together
from scheduler import metrics
from scheduler.connection import REDIS_ERRORS, connect_redis
from scheduler.intake import Intake
from scheduler.keeper import Keeper
from scheduler.ledger import JournalGapError, LedgerLostError
from scheduler.ledger.redis import RedisLedger
from scheduler.worker import Mirror

_LEDGER = "the ledger"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Session:
    process: Process
    bus: Bus
    ledger: RedisLedger
    mirror: Mirror  # Complete, and followed in the background.


Duty = Callable[[Session], Coroutine[Any, Any, None]]


async def attend(process: Process, *duties: Duty) -> None:
    """Run the duties for as long as the ledger is whole, and again each time that it has been rebuilt."""
    health, backoff = process.health, Backoff(longest=1)
    health.starting(_LEDGER)
    async with connect_redis(process.settings) as redis, connected_bus(process) as bus:
        while True:
            health.starting(_LEDGER)
            try:
                ledger = RedisLedger(redis)
                await ledger.open()
                health.up("Redis")
                await _attend_one_life(process, bus, ledger, duties)
            except (LedgerLostError, JournalGapError):
                log.info("this view of the ledger has ended; loading another")
            except BUS_ERRORS as error:
                health.down("JetStream", error)
                await backoff.wait()
            except REDIS_ERRORS as error:
                health.down("Redis", f"{process.settings.redis_url}: {error}")
                await backoff.wait()


async def _attend_one_life(process: Process, bus: Bus, ledger: RedisLedger, duties: tuple[Duty, ...]) -> None:
    policy, keeper = process.settings.policy, Keeper(ledger, bus, process.health)
    epoch = await keeper.establish()
    process.health.up("JetStream")

    async def work() -> None:
        while not (await ledger.status()).ready:  # noqa: ASYNC110  Another worker may complete the lists.
            await asyncio.sleep(0.05)
        mirror = await Mirror.load(ledger, policy)
        metrics.LIVES.inc()
        process.health.up(_LEDGER)
        log.info(
            "ready", extra={"epoch": epoch, "nodes": len(mirror.view.nodes), "pods": len(mirror.view.pods)}
        )
        await together(_follow(mirror), *(duty(Session(process, bus, ledger, mirror)) for duty in duties))

    await together(keeper.guard(epoch), Intake(ledger, policy, epoch).run(bus, keeper.consumer), work())


async def _follow(mirror: Mirror) -> None:
    while True:
        await mirror.advance(wait_seconds=1)
