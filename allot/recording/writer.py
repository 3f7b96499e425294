"""Turns checkpoints and journal entries into the lines of a recording."""

import gzip
import math
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from io import BufferedIOBase
from pathlib import Path
from typing import NamedTuple

import msgspec

from runtime.release import release
from scheduler.history.stream import CHECKPOINT_SECONDS
from schemas.history import Baseline, TimedEntry
from schemas.ledger import Change, Table
from schemas.recording import FORMAT, Checkpoint, End, Header, Line, State, Step

_TABLE_NAMES = {Table.FACT: "fact", Table.BOOKING: "seat", Table.VERDICT: "verdict"}


def compressed_as_named(file: BufferedIOBase, name: Path) -> AbstractContextManager[BufferedIOBase]:
    return gzip.GzipFile("", "wb", 6, file) if name.suffix.lower() == ".gz" else nullcontext(file)


class _RawChange(msgspec.Struct, gc=False):
    table: str
    key: str
    value: msgspec.Raw


class _Place(NamedTuple):
    epoch: str
    position: int


@dataclass
class Summary:
    start: float = 0
    end: float = 0
    latest: float = 0  # The time of the last thing that was read from the history.
    epochs: int = 0
    gaps: int = 0
    steps: int = 0
    decisions: int = 0

    @property
    def has_stopped(self) -> bool:
        """Say whether the history ends early. Even an idle scheduler writes its checkpoints."""
        return self.latest < self.end - CHECKPOINT_SECONDS - 60


class Writer:
    """Entries before `since`, and those that fill a new ledger, are folded into their checkpoint."""

    def __init__(self, write: Callable[[bytes], object], since: float = 0, until: float = math.inf) -> None:
        self.summary = Summary()
        self.finished = False  # Something later than `until` has come.
        self._write, self._since, self._until = write, since, until
        self._place: _Place | None = None  # How far the history has been followed.
        self._epoch_written = ""
        self._baseline: Baseline | None = None  # Until it is written.
        self._records: dict[tuple[Table, str], bytes] = {}
        self._line(Header(format=FORMAT, release=release()))

    def checkpoint(self, baseline: Baseline, records: Iterable[Change]) -> None:
        self._reach(baseline.at)
        place = _Place(baseline.epoch, baseline.position)
        if self.finished or self._place == place:
            return
        if baseline.at > self._since:
            self._write_checkpoint()
        self._baseline, self._place, self._records = baseline, place, {}
        self._fold(records)

    def entry(self, entry: TimedEntry) -> None:
        """Write an entry as a step. After a gap, entries are left out until the next checkpoint."""
        self._reach(entry.at)
        after = entry.position - len(entry.changes)
        if self.finished or self._place is None or self._place.position != after:
            return
        self._place = _Place(self._place.epoch, entry.position)
        if self._baseline and (entry.at < self._since or entry.position <= self._baseline.listed_at):
            self._baseline = msgspec.structs.replace(self._baseline, at=entry.at, position=entry.position)
            self._fold(entry.changes)
            return
        self._write_checkpoint()
        note = next((change for change in entry.changes if change.table is Table.NOTE), None)
        changes = (_RawChange(_TABLE_NAMES[c.table], c.key, c.body) for c in entry.changes if c is not note)
        step = Step(
            at=entry.at,
            after=after,
            position=entry.position,
            changes=tuple(changes),
            round=note.body if note else None,
            accepted=int(note.key) if note else 0,
        )
        self._line(step)
        self.summary.steps += 1
        if note is not None:
            self.summary.decisions += 1
        self.summary.end = entry.at

    def close(self, now: float) -> Summary:
        self._write_checkpoint()
        self.summary.end = max(self.summary.end, min(now, self._until))
        self._line(End(at=self.summary.end))
        return self.summary

    def _reach(self, at: float) -> None:
        if at > self._until:
            self.finished = True
        self.summary.latest = at

    def _fold(self, changes: Iterable[Change]) -> None:
        for change in changes:
            if change.removes or change.table is Table.NOTE:
                self._records.pop((change.table, change.key), None)
            else:
                self._records[change.table, change.key] = bytes(change.body)

    def _write_checkpoint(self) -> None:
        """Write the checkpoint that has been held back, if there is one."""
        baseline, summary = self._baseline, self.summary
        self._baseline = None
        if baseline is None or (self._place and self._place.position < baseline.listed_at):
            return  # A ledger that was lost while it was being filled shows only a part of the cluster.
        at = max(baseline.at, self._since)
        summary.start = summary.start or at
        if baseline.epoch == self._epoch_written:
            summary.gaps += 1
        else:
            summary.epochs += 1
        self._epoch_written = baseline.epoch
        records, self._records = self._records, {}
        self._line(
            Checkpoint(
                at=at,
                epoch=baseline.epoch,
                position=baseline.position,
                policy=baseline.policy,
                records=len(records),
            )
        )
        for (table, key), body in records.items():
            self._line(State(record=_RawChange(_TABLE_NAMES[table], key, msgspec.Raw(body))))

    def _line(self, line: Line) -> None:
        self._write(msgspec.json.encode(line) + b"\n")
