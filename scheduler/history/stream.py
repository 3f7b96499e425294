"""The HISTORY stream: parcels of any size, appended by one writer at a time."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass

import msgspec
from nats.js import api
from nats.js.errors import NotFoundError

from runtime.bus import Bus, Stream
from runtime.settings import Settings
from schemas.errors import InputError
from schemas.history import FORMAT, Cursor, Label

NAME = "HISTORY"
CHECKPOINT_SECONDS = 1800  # The longest time between two checkpoints, however idle the cluster is.

_LABEL = "Allot-Label"
_READS_AT_ONCE = 32


def history_stream(settings: Settings) -> Stream:
    return Stream(
        NAME, api.RetentionPolicy.LIMITS, settings.history_hours * 3600, settings.history_max_mib << 20
    )


@dataclass(frozen=True)
class Chunk:
    label: Label
    data: bytes


async def read_chunk(bus: Bus, sequence: int) -> Chunk | None:
    """Return None for a message that has expired, or is not one of ours."""
    try:
        message = await bus.jetstream.get_msg(NAME, sequence)
        label = msgspec.json.decode((message.headers or {}).get(_LABEL, ""), type=Label)
    except (NotFoundError, msgspec.DecodeError):
        return None
    if label.format > FORMAT:
        raise InputError(
            f"the history has format {label.format}, but this Allot reads {FORMAT}. Upgrade Allot"
        )
    return Chunk(label, message.data or b"")


async def read_parcels(bus: Bus, first: int, last: int) -> AsyncIterator[Chunk]:
    """Yield the whole parcels among these messages, each joined into one chunk."""
    parts: list[bytes] = []
    for start in range(first, last + 1, _READS_AT_ONCE):
        sequences = range(start, min(start + _READS_AT_ONCE, last + 1))
        for chunk in await asyncio.gather(*(read_chunk(bus, sequence) for sequence in sequences)):
            if chunk is None or chunk.label.chunk != len(parts):
                parts = []
            if chunk and chunk.label.chunk == len(parts):
                parts.append(chunk.data)
                if len(parts) == chunk.label.chunks:
                    yield Chunk(chunk.label, b"".join(parts))
                    parts = []


class Appender:
    """Each message names the one that it follows, so NATS refuses a writer that another has overtaken."""

    def __init__(self, bus: Bus, stream: Stream, sequence: int, cursor: Cursor) -> None:
        self._bus, self._stream = bus, stream
        self.sequence, self.cursor = sequence, cursor

    @classmethod
    async def open(cls, bus: Bus, stream: Stream) -> "Appender":
        info = await bus.ensure(stream)
        if (info.config.max_age, info.config.max_bytes) != (stream.max_age, stream.max_bytes):
            window = min(info.config.duplicate_window, stream.max_age)
            info = await bus.jetstream.update_stream(
                info.config, max_age=stream.max_age, max_bytes=stream.max_bytes, duplicate_window=window
            )
        last = await read_chunk(bus, info.state.last_seq) if info.state.messages else None
        return cls(bus, stream, info.state.last_seq, last.label.cursor if last else Cursor())

    async def append(self, parcel: bytes, cursor: Cursor, *, checkpoint: bool = False) -> None:
        size = self._bus.largest_message(self._stream)
        starts = range(0, len(parcel), size)
        for number, start in enumerate(starts):
            label = Label(
                format=FORMAT,
                checkpoint=checkpoint,
                chunk=number,
                chunks=len(starts),
                cursor=cursor if start == starts[-1] else self.cursor,
            )
            headers = {
                _LABEL: msgspec.json.encode(label).decode(),
                api.Header.EXPECTED_LAST_SEQUENCE.value: str(self.sequence),
            }
            data = parcel[start : start + size]
            self.sequence = (
                await self._bus.jetstream.publish(self._stream.subject, data, headers=headers)
            ).seq
        self.cursor = cursor
