"""Reads a recording as a stream, however large it is and wherever it was cut."""

import codecs
import gzip
import io
import math
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec

from allot.recording.times import show_moment
from schemas.errors import InputError
from schemas.recording import FORMAT, AnyChange, Checkpoint, End, FactChange, Header, ReadStep, State, Step
from schemas.text import quoted

LONGEST_LINE = 2**28  # Above the largest step: 256 facts of 512 KiB, and their seats.

_LONGEST_HEADER = 4096
_GZIP = b"\x1f\x8b"
_LAST_MOMENT = 2**37  # Later than this, a time has no date.
_decode_line = msgspec.json.Decoder(Checkpoint | State[AnyChange] | ReadStep | End).decode


@dataclass(frozen=True)
class Opening:
    """A checkpoint, with the state that follows it."""

    checkpoint: Checkpoint
    records: list[AnyChange]

    @property
    def at(self) -> float:
        return self.checkpoint.at


@dataclass(frozen=True)
class Flaw:
    """Why a recording ends before its last line."""

    truncated: bool  # Otherwise it is damaged.
    message: str


class _StopError(Exception):
    def __init__(self, cause: str = "") -> None:
        self.cause = cause  # Empty where the file just ends.


class Recording:
    """Each pass over it reads the file anew. After a whole pass, `end` and `flaw` say how it ended."""

    def __init__(self, path: Path, progress: Callable[[int, int], object] | None = None) -> None:
        self.path, self._progress = path, progress
        self.flaw: Flaw | None = None
        with self._opened() as (_, lines):
            self.header = self._read_header(lines)
            first = self._first_checkpoint(lines)
        self.policy = first.policy
        self.start = self.end = first.at

    def __iter__(self) -> Iterator[Opening | ReadStep]:
        self.flaw, self.end = None, self.start
        with self._opened() as (file, lines):
            self._read_header(lines)
            size, items = self.path.stat().st_size, _Items(lines)
            try:
                for item in items:
                    if self._progress and items.number % 64 == 0:
                        self._progress(file.tell(), size)
                    self.end = max(self.end, item.at)
                    if not isinstance(item, End):
                        yield item
            except _StopError as stop:
                self.flaw = self._flaw(stop.cause, items.number)
                if not items.opened:
                    raise InputError(self.flaw.message) from None

    def play(
        self,
        on_opening: Callable[[Opening], None],
        on_step: Callable[[ReadStep], None],
        until: float = math.inf,
    ) -> None:
        for item in self:
            if item.at > until:
                break
            if isinstance(item, Opening):
                on_opening(item)
            else:
                on_step(item)

    def lacks(self, pod: str, nearest: str = "") -> InputError:
        """Return the error for a pod that a whole pass over the recording did not find."""
        cure = f"Did you mean {nearest}?" if nearest else "Name it as NAMESPACE/POD"
        flaw = f"\n{self.flaw.message}" if self.flaw else ""
        return InputError(f"{self.path} has no pod {quoted(pod)} in that time. {cure}{flaw}")

    def _flaw(self, cause: str, number: int) -> Flaw:
        reach = f"It was read up to {show_moment(self.end)}"
        if not cause:
            return Flaw(
                truncated=True, message=f"{self.path} is truncated at line {number}. {reach}, where it is cut"
            )
        message = f"{self.path}, line {number}: {cause}. {reach}; record it again for the rest"
        return Flaw(truncated=False, message=message)

    @contextmanager
    def _opened(self) -> Iterator[tuple[io.BufferedReader, io.BufferedIOBase]]:
        try:
            if self.path.exists() and not self.path.is_file():
                raise InputError(f"{self.path} is not a file. Name the file that `allot record` wrote")
            file = self.path.open("rb")
        except OSError as error:
            raise InputError(f"{self.path}: {error.strerror}. Check the path") from None
        with file:
            yield file, gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP) else file

    def _read_header(self, lines: io.BufferedIOBase) -> Header:
        line = b""
        try:
            line = lines.readline(_LONGEST_HEADER).removeprefix(codecs.BOM_UTF8)
            line = lines.readline(_LONGEST_HEADER) if line.isspace() else line
            header = msgspec.json.decode(line, type=Header | End)
        except EOFError:
            raise InputError(f"{self.path} is truncated in its first line. Copy it again") from None
        except (ValueError, RecursionError, OSError, zlib.error):
            header = None
        if not isinstance(header, Header):
            raise InputError(f"{self.path} is not an Allot recording: {_other_kind(line)}")
        if header.format > FORMAT:
            raise InputError(
                f"{self.path} has the newer format {header.format}, from Allot {header.release[:40]}, "
                f"but this Allot reads format {FORMAT}. Upgrade Allot"
            )
        return header

    def _first_checkpoint(self, lines: io.BufferedIOBase) -> Checkpoint:
        items = _Items(lines)
        try:
            return items.checkpoint()
        except _StopError as stop:
            cause = stop.cause or "it is truncated before its first checkpoint"
            raise InputError(f"{self.path}, line {items.number}: {cause}. Copy or record it again") from None


class _Items:
    def __init__(self, lines: io.BufferedIOBase) -> None:
        self._lines = lines
        self.number = 1
        self.opened = False

    def checkpoint(self) -> Checkpoint:
        if not isinstance(line := self._next(), Checkpoint):
            raise _StopError("it does not begin with a checkpoint")
        return line

    def __iter__(self) -> Iterator[Opening | ReadStep | End]:
        line: object = self.checkpoint()
        position = 0
        while not isinstance(line, End):
            if isinstance(line, Checkpoint):
                opening = Opening(line, [self._record() for _ in range(line.records)])
                position, self.opened = line.position, True
                yield opening
            elif isinstance(line, Step) and line.after == position:
                position = line.position
                yield line
            elif isinstance(line, Step):
                raise _StopError(f"there is a gap: position {position} is followed by {line.after}")
            else:
                raise _StopError("a checkpoint has more lines than it says")
            line = self._next()
        yield line
        if self._read():  # This also makes gzip check its checksum.
            raise _StopError("more follows the recording's end. Replay joined files one by one")

    def _record(self) -> AnyChange:
        if not isinstance(line := self._next(), State):
            raise _StopError("there is a gap: lines of a checkpoint are missing")
        return line.record

    def _next(self) -> Checkpoint | State[AnyChange] | ReadStep | End:
        text = self._read()
        try:
            line: Checkpoint | State[AnyChange] | ReadStep | End = _decode_line(text)
        except (ValueError, RecursionError) as error:
            raise _StopError(f"it cannot be read ({error})" if text.endswith(b"\n") else "") from None
        if not isinstance(line, State) and not 0 <= line.at < _LAST_MOMENT:
            raise _StopError(f"its time is {line.at:g}, which is not in Unix seconds")
        changes = (
            (line.record,) if isinstance(line, State) else line.changes if isinstance(line, Step) else ()
        )
        for change in changes:
            if isinstance(change, FactChange) and change.value and change.value.key != change.key:
                raise _StopError(f"the fact under the key {quoted(change.key)} is {quoted(change.value.key)}")
        return line

    def _read(self) -> bytes:
        """Return the next line that is not blank, or nothing at the end of the file."""
        while True:
            self.number += 1
            try:
                text = self._lines.readline(LONGEST_LINE)
            except EOFError:
                raise _StopError from None
            except (OSError, zlib.error) as error:
                raise _StopError(f"the compressed data is damaged ({error})") from None
            if len(text) == LONGEST_LINE:
                raise _StopError(f"it is longer than the limit of {LONGEST_LINE >> 20} MiB")
            if not text.isspace():
                return text


def _other_kind(line: bytes) -> str:
    if not line:
        return "it is empty, or cannot be unpacked. Make one with `allot record`"
    if line.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "it is UTF-16 text. Save it as UTF-8"
    if line.startswith(_GZIP):
        return "it is compressed twice. Unpack it once"
    if line.strip() in (b"{", b"["):
        return "it is indented JSON, but a recording has one object on each line. `jq -c` writes that"
    return "its first line is not a recording's header. Make one with `allot record`"
