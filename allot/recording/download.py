"""Reads the HISTORY stream into a recording. It needs NATS alone, and changes nothing there."""

import asyncio
import io
import logging
import zlib
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

import msgspec
from nats.js.errors import NotFoundError

from allot.recording.writer import Writer
from runtime.bus import BUS_ERRORS, Bus, connected_bus
from runtime.service import Process
from runtime.settings import Settings
from scheduler.history.stream import NAME, read_chunk, read_parcels
from schemas.errors import InputError
from schemas.history import Baseline, TimedEntry
from schemas.ledger import Change

_CONNECT_SECONDS = 3
_decode_change = msgspec.json.Decoder(Change).decode
_decode_entry = msgspec.json.Decoder(TimedEntry).decode


@asynccontextmanager
async def reached_bus(settings: Settings) -> AsyncIterator[Bus]:
    """Connect as the roles do, but give up where they would wait."""
    process = Process(settings)
    logging.getLogger("runtime.health").setLevel(logging.ERROR)
    try:
        async with AsyncExitStack() as stack:
            async with asyncio.timeout(_CONNECT_SECONDS):
                bus = await stack.enter_async_context(connected_bus(process))
            yield bus
    except BrokenPipeError:
        raise
    except BUS_ERRORS as error:
        cause = process.health.problems.get("NATS") or f"{settings.nats_url}: {str(error) or 'no answer'}"
        raise InputError(f"cannot read the history from NATS ({cause}). Check ALLOT_NATS_URL") from None


async def collect(bus: Bus, writer: Writer, since: float) -> None:
    try:
        state = (await bus.jetstream.stream_info(NAME)).state
    except NotFoundError:
        return
    first = await _checkpoint_before(bus, since, max(state.first_seq, 1), state.last_seq)
    async for parcel in read_parcels(bus, first, state.last_seq):
        lines = io.BytesIO(zlib.decompress(parcel.data))
        if parcel.label.checkpoint:
            writer.checkpoint(msgspec.json.decode(next(lines), type=Baseline), map(_decode_change, lines))
        else:
            for line in lines:
                writer.entry(_decode_entry(line))
        if writer.finished:
            return


async def _checkpoint_before(bus: Bus, moment: float, first: int, last: int) -> int:
    """Return the sequence of the last checkpoint before the moment, or else the first that there is."""
    found, low, high = first, first, last
    while low <= high:
        middle = (low + high) // 2
        chunk = await read_chunk(bus, middle)
        if chunk is None:
            low = middle + 1
        elif chunk.label.cursor.at <= moment:
            found = max(found, chunk.label.cursor.checkpoint)
            low = middle + 1
        else:
            high = middle - 1
    return found
