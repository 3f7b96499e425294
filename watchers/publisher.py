"""Puts facts on the EVENTS stream, in batches."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import msgspec
from prometheus_client import Counter

from runtime.bus import BUS_ERRORS, EVENTS, LARGEST_MESSAGE, Bus
from runtime.health import Backoff, Health
from schemas.events import FORMAT, Batch, Gone, ListEnd
from schemas.fact import Fact
from watchers.spans import WatcherSpans

LARGEST_FACT = 512 * 1024
_BATCH_FACTS = 128

PUBLISHED = Counter("allot_facts_published_total", "Facts and deletions put on the bus.")


class Publisher:
    """Each call returns only when the stream has the data, so that a watch may then move on."""

    def __init__(self, bus: Bus, health: Health, spans: WatcherSpans | None = None) -> None:
        self._bus, self._health, self._spans = bus, health, spans

    async def publish(self, changes: Sequence[Fact | Gone], listed_at: str = "") -> None:
        for batch in _batches(changes, listed_at):
            await self._send(batch)
        PUBLISHED.inc(len(changes))

    async def end_list(self, end: ListEnd) -> None:
        await self._send(Batch(format=FORMAT, end=end))

    async def _send(self, batch: Batch) -> None:
        data, backoff = msgspec.json.encode(batch), Backoff()
        headers = self._spans.publishing(batch) if self._spans else None
        while True:
            try:
                await self._bus.jetstream.publish(EVENTS.subject, data, headers=headers)
            except BUS_ERRORS as error:
                self._health.down("the EVENTS stream", error)
                await backoff.wait()
                with suppress(*BUS_ERRORS):
                    await self._bus.ensure(EVENTS)
            else:
                self._health.up("the EVENTS stream")
                return


def _batches(changes: Sequence[Fact | Gone], listed_at: str) -> Iterator[Batch]:
    facts: list[msgspec.Raw] = []
    gone: list[Gone] = []
    size = 0
    for change in changes:
        data = _encode(change)
        if size + len(data) > LARGEST_MESSAGE or len(facts) + len(gone) == _BATCH_FACTS:
            yield Batch(format=FORMAT, facts=tuple(facts), gone=tuple(gone), listed_at=listed_at)
            facts, gone, size = [], [], 0
        size += len(data)
        if isinstance(change, Gone):
            gone.append(change)
        else:
            facts.append(msgspec.Raw(data))
    if size:
        yield Batch(format=FORMAT, facts=tuple(facts), gone=tuple(gone), listed_at=listed_at)


def _encode(change: Fact | Gone) -> bytes:
    data = msgspec.json.encode(change)
    if len(data) > LARGEST_FACT and isinstance(change, Fact):
        return msgspec.json.encode(change.stub(f"its scheduling fields exceed {LARGEST_FACT >> 10} KiB"))
    return data
