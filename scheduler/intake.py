"""Applies the EVENTS stream to the ledger."""

import asyncio
import logging
from collections.abc import Iterable, Iterator, Sequence

import msgspec
from msgspec.structs import replace
from nats.aio.msg import Msg
from prometheus_client import Counter

from runtime.bus import EVENTS, Bus, Feed
from runtime.service import uninterrupted
from scheduler.commits import update_for
from scheduler.ledger import Ledger
from scheduler.ledger.redis import RedisLedger
from scheduler.ledger.script import under_way
from scheduler.telemetry.spans import intake_spans
from schemas.events import FORMAT, Batch
from schemas.fact import Fact, sortable
from schemas.kinds import decode_fact
from schemas.ledger import Delivery, Listed, Update
from schemas.policy import Policy
from schemas.vendors import vendors_of

_MESSAGES_AT_ONCE = 32
_UPDATES_AT_ONCE = 256  # Bounds the time for which one script keeps Redis busy.
_BYTES_AT_ONCE = 128 << 10  # Of facts. A script's input counts against Redis's maxmemory while it runs.

APPLIED = Counter("allot_facts_applied_total", "Facts and deletions applied to the ledger.")
SET_ASIDE = Counter("allot_events_set_aside_total", "Messages and facts that could not be read.")
log = logging.getLogger(__name__)
_decode_batch = msgspec.json.Decoder(Batch).decode


class Intake:
    def __init__(self, ledger: RedisLedger, policy: Policy, epoch: str) -> None:
        self._ledger, self._policy, self._epoch = ledger, policy, epoch
        self._vendors = vendors_of(policy)

    async def run(self, bus: Bus, consumer: str) -> None:
        async with bus.feed(EVENTS, consumer) as feed:
            while True:
                messages = await feed.take(_MESSAGES_AT_ONCE)
                # Also without messages, in case the worker that began a sweep has died.
                # A worker that is stopping finishes them, or they would wait seconds to be delivered again.
                await uninterrupted(self._settle(feed, messages))

    async def _settle(self, feed: Feed, messages: Sequence[Msg]) -> None:
        with intake_spans(messages):
            await self._apply(messages)
        for message in messages:
            await feed.ack(message)

    async def _apply(self, messages: Sequence[Msg]) -> None:
        sequences = tuple(message.metadata.sequence.stream for message in messages)
        batches = {
            sequence: batch
            for message, sequence in zip(messages, sequences, strict=True)
            if (batch := _read_batch(message.data, sequence))
        }
        lists = tuple(
            Listed(kind=batch.end.kind, version=sortable(batch.end.version), sequence=sequence)
            for sequence, batch in batches.items()
            if batch.end and batch.end.epoch == self._epoch
        )
        updates = (update for sequence, batch in batches.items() for update in self._updates(batch, sequence))
        last = Delivery(sequences=sequences, lists=lists, now=int(self._ledger.clock.now()))
        APPLIED.inc(await deliver(self._ledger, updates, last))

    def _updates(self, batch: Batch, sequence: int) -> Iterator[Update]:
        for gone in batch.gone:
            yield update_for(gone, self._policy, self._vendors)
        for raw in batch.facts:
            try:
                yield self._update(decode_fact(raw), batch.listed_at)
            except Exception as error:  # noqa: BLE001  It would be redelivered, and end every worker.
                _set_aside(sequence, error)

    def _update(self, fact: Fact, listed_at: str) -> Update:
        try:
            return update_for(fact, self._policy, self._vendors, listed_at)
        except Exception as error:
            # Left out, a bound pod would count for nothing, and a waiting one would never be told.
            log.exception("counting an object as unreadable", extra={"object": fact.path})
            stub = fact.stub(f"Allot failed on it with {type(error).__name__}")
            return update_for(stub, self._policy, self._vendors, listed_at)


async def deliver(ledger: Ledger, updates: Iterable[Update], last: Delivery) -> int:
    """Apply updates in portions, the last as part of `last`, and return their number.

    While Redis applies one portion, the next is worked out.
    """
    portion: list[Update] = []
    size = count = 0
    applying: asyncio.Task[bool] | None = None
    try:
        for update in updates:
            if len(portion) == _UPDATES_AT_ONCE or (portion and size + len(update.body) > _BYTES_AT_ONCE):
                if applying:
                    await applying
                applying = await under_way(ledger.apply(Delivery(updates=tuple(portion), now=last.now)))
                portion, size = [], 0
            portion.append(update)
            size += len(update.body)
            count += 1
    finally:
        if applying:
            await applying
    delivery = replace(last, updates=tuple(portion))
    while await ledger.apply(delivery):
        delivery = Delivery()
    return count


def _read_batch(data: bytes, sequence: int) -> Batch | None:
    try:
        batch = _decode_batch(data)
        if batch.format > FORMAT:
            raise ValueError(
                f"its format is {batch.format}, and this worker reads {FORMAT}. Upgrade the workers"
            )
    except (ValueError, RecursionError) as error:
        _set_aside(sequence, error)
        return None
    return batch


def _set_aside(sequence: int, error: Exception) -> None:
    SET_ASIDE.inc()
    log.error("set aside what cannot be read: %s", error, extra={"stream": EVENTS.name, "sequence": sequence})
