"""Applies the EVENTS stream to the ledger."""

import logging
from collections.abc import Iterator, Sequence

import msgspec
from nats.aio.msg import Msg
from prometheus_client import Counter

from runtime.bus import EVENTS, Bus, Feed
from runtime.service import uninterrupted
from scheduler.commits import update_for
from scheduler.ledger.redis import RedisLedger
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
        updates: list[Update] = []
        lists: list[Listed] = []
        sequences = tuple(message.metadata.sequence.stream for message in messages)
        for message, sequence in zip(messages, sequences, strict=True):
            if batch := _read_batch(message.data, sequence):
                updates += self._updates(batch, sequence)
                if (end := batch.end) and end.epoch == self._epoch:
                    lists.append(Listed(kind=end.kind, version=sortable(end.version), sequence=sequence))
        APPLIED.inc(len(updates))
        now = int(self._ledger.clock.now())
        *earlier, last = _portions(updates)
        for portion in earlier:
            await self._ledger.apply(Delivery(updates=portion, now=now))
        delivery = Delivery(updates=last, sequences=sequences, lists=tuple(lists), now=now)
        while await self._ledger.apply(delivery):
            delivery = Delivery()

    def _updates(self, batch: Batch, sequence: int) -> list[Update]:
        updates = [update_for(gone, self._policy, self._vendors) for gone in batch.gone]
        for raw in batch.facts:
            try:
                updates.append(self._update(decode_fact(raw), batch.listed_at))
            except Exception as error:  # noqa: BLE001  It would be redelivered, and end every worker.
                _set_aside(sequence, error)
        return updates

    def _update(self, fact: Fact, listed_at: str) -> Update:
        try:
            return update_for(fact, self._policy, self._vendors, listed_at)
        except Exception as error:
            # Left out, a bound pod would count for nothing, and a waiting one would never be told.
            log.exception("counting an object as unreadable", extra={"object": fact.path})
            stub = fact.stub(f"Allot failed on it with {type(error).__name__}")
            return update_for(stub, self._policy, self._vendors, listed_at)


def _portions(updates: Sequence[Update]) -> Iterator[tuple[Update, ...]]:
    """Yield at least one, which may be empty."""
    portion: list[Update] = []
    size = 0
    for update in updates:
        if len(portion) == _UPDATES_AT_ONCE or (portion and size + len(update.body) > _BYTES_AT_ONCE):
            yield tuple(portion)
            portion, size = [], 0
        portion.append(update)
        size += len(update.body)
    yield tuple(portion)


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
