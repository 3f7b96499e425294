"""The leader's task of copying the journal to HISTORY. Entries are passed on undecoded, as Redis has them."""

import asyncio
import logging
import zlib
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import NamedTuple

import msgspec
from msgspec.structs import replace
from prometheus_client import Counter

from runtime.bus import BUS_ERRORS
from runtime.health import Backoff
from scheduler.commits import as_booked
from scheduler.core.view.view import View
from scheduler.history.stream import CHECKPOINT_SECONDS, Appender, history_stream
from scheduler.ledger import JournalGapError
from scheduler.ledger.redis import RawEntry
from scheduler.session import Session
from schemas.errors import InputError
from schemas.history import Baseline, Cursor
from schemas.ledger import Table

_PAUSE_SECONDS = 0.25
_CHECKPOINTS_KEPT = 8  # Entries before the oldest checkpoint cannot be replayed: at most an eighth of all.
_RECORDS_AT_ONCE = 500  # Between two chances for the worker's other tasks.
_CHANGES_AT_ONCE = 2000
_FASTEST = 1  # Of zlib's levels.

Tables = list[tuple[Table, Mapping[str, object]]]

STORED = Counter("allot_history_bytes_total", "Compressed bytes of journal and checkpoints put on HISTORY.")
GAPS = Counter("allot_history_gaps_total", "Times that the journal was trimmed before it was relayed.")
log = logging.getLogger(__name__)


class _Checkpoint(NamedTuple):
    baseline: Baseline
    tables: Tables


async def relay_history(session: Session) -> None:
    """A fault here never stops the scheduling: the journal waits in Redis, and is relayed later."""
    settings, backoff, complaint = session.process.settings, Backoff(), ""
    while settings.history_hours:
        try:
            relay = _Relay(session, await Appender.open(session.bus, history_stream(settings)))
            while True:
                await relay.catch_up()
                backoff.reset()
                complaint = ""
                await asyncio.sleep(_PAUSE_SECONDS)
        except (*BUS_ERRORS, InputError) as error:
            problem = str(error) or type(error).__name__
            if problem != complaint:
                complaint = problem
                log.warning("the history is not being kept: %s", complaint)
            await backoff.wait()


class _Relay:
    def __init__(self, session: Session, appender: Appender) -> None:
        self._ledger, self._mirror, self._appender = session.ledger, session.mirror, appender
        self._stream = history_stream(session.process.settings)

    async def catch_up(self) -> None:
        view, appender = self._mirror.view, self._appender
        if appender.cursor.life != self._ledger.life:
            await self._begin_life()
        await self._mirror.catch_up(appender.cursor.position)  # The last leader may have seen further.
        # The view goes on changing, so a checkpoint is copied before the journal up to it is relayed.
        checkpoint = self._copy_view() if self._checkpoint_is_due() else None
        try:
            await self._relay(view.position)
        except JournalGapError:
            GAPS.inc()
            log.warning("the history has a gap: the journal was trimmed before it was relayed")
            checkpoint = self._copy_view()
        if checkpoint:
            await self._write_checkpoint(*checkpoint)

    async def _begin_life(self) -> None:
        """Start from the empty ledger if the journal still allows it, so that its first rounds replay too."""
        try:
            first = await self._ledger.read_raw(0, self._mirror.view.position, most=1)
        except JournalGapError:
            await self._write_checkpoint(*self._copy_view())
        else:
            at = first[0].at if first else self._ledger.clock.now()
            listed_at = await self._ledger.listed_at()
            await self._write_checkpoint(
                replace(self._baseline(), at=at, position=0, listed_at=listed_at), []
            )

    def _checkpoint_is_due(self) -> bool:
        cursor, stream = self._appender.cursor, self._stream
        period = min(CHECKPOINT_SECONDS, stream.max_age / _CHECKPOINTS_KEPT)
        is_large = cursor.journal_bytes > stream.max_bytes / _CHECKPOINTS_KEPT
        return is_large or self._ledger.clock.now() - cursor.checkpoint_at > period

    async def _relay(self, until: int) -> None:
        while (cursor := self._appender.cursor).position < until:
            entries = await self._read(cursor.position, until)
            lines = b"".join(b'{"at":%.6f,%b\n' % (entry.at, entry.json[1:]) for entry in entries)
            parcel, last = zlib.compress(lines, _FASTEST), entries[-1]
            size = cursor.journal_bytes + len(parcel)
            await self._appender.append(
                parcel, replace(cursor, position=last.position, at=last.at, journal_bytes=size)
            )
            STORED.inc(len(parcel))

    async def _read(self, after: int, until: int) -> list[RawEntry]:
        """Bound the changes in one read, but take an entry that is larger than the bound."""
        bound = min(until, after + _CHANGES_AT_ONCE)
        entries = await self._ledger.read_raw(after, bound, most=_CHANGES_AT_ONCE)
        entries = entries or await self._ledger.read_raw(after, until, most=1)
        if not entries:
            raise JournalGapError
        return entries

    def _baseline(self) -> Baseline:
        view = self._mirror.view
        return Baseline(
            at=self._ledger.clock.now(), epoch=view.epoch, position=view.position, policy=view.policy
        )

    def _copy_view(self) -> _Checkpoint:
        return _Checkpoint(self._baseline(), _copy_tables(self._mirror.view))

    async def _write_checkpoint(self, baseline: Baseline, tables: Tables) -> None:
        packer, encoder, records = zlib.compressobj(_FASTEST), msgspec.json.Encoder(), _records(tables)
        parts = [packer.compress(encoder.encode_lines([baseline]))]
        while batch := list(islice(records, _RECORDS_AT_ONCE)):
            parts.append(packer.compress(encoder.encode_lines(batch)))
            await asyncio.sleep(0)
        parcel = b"".join([*parts, packer.flush()])
        cursor = Cursor(
            life=self._ledger.life,
            position=baseline.position,
            at=baseline.at,
            checkpoint=self._appender.sequence + 1,
            checkpoint_at=baseline.at,
        )
        await self._appender.append(parcel, cursor, checkpoint=True)
        STORED.inc(len(parcel))


def _copy_tables(view: View) -> Tables:
    facts: Tables = [(Table.FACT, dict(table)) for table in view.fact_tables()]
    seats = view.seats | view.claims.bookings
    seats |= {key: as_booked(seats[key]) for state in view.claims.states.values() for key in state.uses}
    return [*facts, (Table.BOOKING, seats), (Table.VERDICT, dict(view.verdicts))]


def _records(tables: Tables) -> Iterator[tuple[Table, str, object]]:
    return ((table, key, record) for table, records in tables for key, record in records.items())
