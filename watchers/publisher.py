"""Puts facts on the EVENTS stream, in batches."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress

import msgspec
from prometheus_client import Counter

from runtime.bus import BUS_ERRORS, EVENTS, Bus
from runtime.health import Backoff, Health
from schemas.events import FORMAT, Batch, Gone, ListEnd
from schemas.fact import Fact
from schemas.oversize import shrunk
from watchers.spans import WatcherSpans

LARGEST_FACT = 512 * 1024
_BATCH_FACTS = 128
_ENVELOPE_BYTES = 1024  # Of a batch, without its facts.

PUBLISHED = Counter("allot_facts_published_total", "Facts and deletions put on the bus.")
OVERSIZE = Counter("allot_facts_oversize_total", "Facts that were cut down to fit the bus.")
log = logging.getLogger(__name__)


class Publisher:
    """Each call returns only when the stream has the data, so that a watch may then move on."""

    def __init__(self, bus: Bus, health: Health, spans: WatcherSpans | None = None) -> None:
        self._bus, self._health, self._spans = bus, health, spans
        self._unsent: list[Fact | Gone] = []  # From the watches of all kinds.
        self._sending = asyncio.Lock()

    async def publish(self, changes: Sequence[Fact | Gone], listed_at: str = "") -> None:
        """Watches that publish at one moment share a message, so a worker sees a pod and its lock at once."""
        if listed_at:
            await self._send_all(changes, listed_at)
        elif changes:
            self._unsent += changes
            async with self._sending:
                await asyncio.sleep(0)  # The other watches add theirs.
                taken = list(self._unsent)
                await self._send_all(taken)
                del self._unsent[: len(taken)]

    async def _send_all(self, changes: Sequence[Fact | Gone], listed_at: str = "") -> None:
        done = 0
        while done < len(changes):
            room = self._bus.largest_message(EVENTS) - _ENVELOPE_BYTES
            batch = _next_batch(changes[done : done + _BATCH_FACTS], room, listed_at)
            if await self._send(batch):
                done += len(batch.facts) + len(batch.gone)
        PUBLISHED.inc(len(changes))

    async def end_list(self, end: ListEnd) -> None:
        while not await self._send(Batch(format=FORMAT, end=end)):
            pass

    async def _send(self, batch: Batch) -> bool:
        """Return False, with the batch unsent, if NATS turns out to take less than it was made for."""
        data, backoff, limit = msgspec.json.encode(batch), Backoff(), self._bus.largest_message(EVENTS)
        headers = self._spans.publishing(batch) if self._spans else None
        while self._bus.largest_message(EVENTS) >= limit:
            try:
                await self._bus.jetstream.publish(EVENTS.subject, data, headers=headers)
            except BUS_ERRORS as error:
                self._health.down("the EVENTS stream", error)
                await backoff.wait()
                with suppress(*BUS_ERRORS):
                    await self._bus.ensure(EVENTS)
            else:
                self._health.up("the EVENTS stream")
                return True
        return False


def _next_batch(changes: Sequence[Fact | Gone], room: int, listed_at: str) -> Batch:
    """Take the first change, and as many of the next as there is room for."""
    facts: list[msgspec.Raw] = []
    gone: list[Gone] = []
    largest_fact = min(LARGEST_FACT, room)
    for change in changes:
        data = msgspec.json.encode(change)
        if len(data) > room and (facts or gone):
            break
        if isinstance(change, Gone):
            gone.append(change)
        else:
            data = data if len(data) <= largest_fact else _cut_down(change, largest_fact)
            facts.append(msgspec.Raw(data))
        room -= len(data)
    return Batch(format=FORMAT, facts=tuple(facts), gone=tuple(gone), listed_at=listed_at)


def _cut_down(fact: Fact, most_bytes: int) -> bytes:
    OVERSIZE.inc()
    log.warning("cut down an object that is too large", extra={"kind": fact.kind(), "object": fact.path})
    return msgspec.json.encode(shrunk(fact, most_bytes))
