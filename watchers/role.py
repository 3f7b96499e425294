"""The watcher: while it holds the Lease it reflects every kind, and keeps the epoch for the workers."""

import asyncio
import logging
import re
import secrets
from contextlib import suppress

import msgspec
from nats.aio.msg import Msg
from prometheus_client import Gauge

from runtime.bus import BUS_ERRORS, EPOCH_SUBJECT, EVENTS, Bus, connected_bus
from runtime.epochs import Epochs
from runtime.health import Backoff
from runtime.kube import ApiError, Kube, home_namespace
from runtime.release import reading_of, was_read_as
from runtime.service import Process, together
from schemas.events import EpochReply, EpochRequest
from schemas.kinds import WATCHED_KINDS
from schemas.vendors import vendors_of
from watchers.discovery import Discovery
from watchers.election import Election, LeaseLostError
from watchers.pace import Pace
from watchers.publisher import Publisher
from watchers.reflector import Reflector, StaleLedgerError
from watchers.spans import watcher_spans

ACTIVE = Gauge("allot_watcher_active", "1 while this watcher holds the Lease, 0 on a standby.")
log = logging.getLogger(__name__)


class _NewEpochError(Exception):
    """Ends the reflectors, since only lists that begin in an epoch count for it."""


async def run_watcher(process: Process) -> None:
    process.health.starting("Kubernetes")
    async with Kube.of(process.settings) as kube, connected_bus(process) as bus:
        election = Election(kube, process)
        try:
            while True:
                async with bus.nudges() as nudged:
                    await election.acquire(nudged)
                log.info("this watcher is active")
                with suppress(LeaseLostError), ACTIVE.track_inprogress():
                    await together(election.keep(), _Term(process, kube, bus).run())
                log.warning("this watcher lost its Lease, and stands by")
        finally:
            await election.release()
            await bus.nudge()


class _Term:
    """What a watcher does for as long as it holds the Lease."""

    def __init__(self, process: Process, kube: Kube, bus: Bus) -> None:
        self._process, self._kube, self._bus = process, kube, bus
        self._epochs = Epochs(kube, home_namespace(process.settings))
        self._wanted = vendors_of(process.settings.policy).annotation_keys
        self._reading = reading_of(process.settings.policy)  # It is part of every epoch.
        self._listing_for = ""
        self._reflecting = False
        self._moved = asyncio.Event()
        self._answering: set[asyncio.Task[None]] = set()

    async def run(self) -> None:
        subscription = await self._bus.client.subscribe(EPOCH_SUBJECT, cb=self._begin_answer)
        try:
            await self._reflect_forever()
        finally:
            for task in self._answering:
                task.cancel()
            self._process.health.problems.pop("the EVENTS stream", None)  # A standby would never clear it.
            with suppress(*BUS_ERRORS):
                await subscription.unsubscribe()

    async def _reflect_forever(self) -> None:
        health, backoff = self._process.health, Backoff()
        must_rebuild, unowned = False, None
        spans = watcher_spans(self._process.settings.policy)
        discovery, pace = Discovery(self._kube), Pace()
        while True:
            self._reflecting = False
            try:
                if must_rebuild or self._was_read_differently(await self._epochs.read()):
                    # An epoch that no ledger owns makes the workers start a new life.
                    unowned = await self._advance(secrets.token_hex(4))
                    await self._bus.nudge()
                    must_rebuild = False
                self._moved.clear()
                self._listing_for = epoch = await self._epochs.read()
                await self._bus.ensure(EVENTS)
                if epoch == unowned:
                    await self._watch_epoch()  # Its lists would be for nobody, and slow the next ones.
                publisher = Publisher(self._bus, health, spans)  # What the last one left unsent is stale.
                reflectors = (
                    Reflector(
                        kind,
                        self._kube,
                        publisher,
                        health,
                        self._wanted,
                        epoch,
                        discovery,
                        self._epochs,
                        pace,
                    )
                    for kind in WATCHED_KINDS
                )
                self._reflecting = True
                await together(self._watch_epoch(), *(reflector.run() for reflector in reflectors))
            except _NewEpochError:
                backoff.reset()
            except StaleLedgerError as cause:
                log.warning("%s, so the ledger is rebuilt", cause)
                must_rebuild = True
            except (ApiError, *BUS_ERRORS) as error:
                health.down("Kubernetes" if isinstance(error, ApiError) else "the EVENTS stream", error)
                await backoff.wait()

    def _was_read_differently(self, epoch: str) -> bool:
        """Say whether a watcher of another release, or with other vendors, began the epoch."""
        return bool(epoch) and not was_read_as(epoch, self._reading)

    async def _advance(self, life: str) -> str:
        return await self._epochs.advance(f"{self._reading}-{life}")

    async def _watch_epoch(self) -> None:
        await self._moved.wait()
        raise _NewEpochError

    async def _begin_answer(self, message: Msg) -> None:
        # Answered one at a time on a slow API server, every request would outlast its worker's patience.
        task = asyncio.create_task(self._answer(message))
        self._answering.add(task)
        task.add_done_callback(self._answering.discard)

    async def _answer(self, message: Msg) -> None:
        # Without an answer the worker asks again.
        with suppress(ApiError, msgspec.DecodeError, *BUS_ERRORS):
            life = msgspec.json.decode(message.data, type=EpochRequest).life
            epoch = await (self._advance(life) if re.fullmatch(r"\w{1,32}", life) else self._epochs.read())
            # A life that asks again has not adopted its epoch, and NATS may have lost its lists meanwhile.
            if life or epoch != self._listing_for:
                self._moved.set()
            await message.respond(msgspec.json.encode(EpochReply(epoch=epoch, problem=self._problem())))

    def _problem(self) -> str:
        # Under `allot run`, the process's health also has the other roles' parts.
        for part, problem in self._process.health.problems.items():
            if part.startswith(("Kubernetes", "the EVENTS stream")):
                return f"{part}: {problem}"
        return "" if self._reflecting else "its first lists"
