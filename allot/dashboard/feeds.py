"""Where the page's cluster comes from: the present, or a recording."""

import asyncio
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from allot.recording.reader import Recording
from allot.recording.timeline import view_at
from allot.reports.sources import Picture, Source, pictures
from runtime.logs import redact
from runtime.settings import Settings
from schemas.errors import InputError


class Span(NamedTuple):
    start: float
    end: float


@dataclass(frozen=True, kw_only=True)
class Frame:
    picture: Picture
    at: float
    version: str  # Equal versions have equal content.
    notice: str = ""
    span: Span | None = None  # Of a recording.


class Feed(Protocol):
    async def run(self) -> None: ...

    async def frame(self, at: float | None) -> Frame: ...


class LiveFeed:
    def __init__(self, settings: Settings, source: Source) -> None:
        self._settings, self._source = settings, source
        self._picture: Picture | None = None
        self._version, self._problem = "", "the cluster is being read"

    async def run(self) -> None:
        while True:
            try:
                async for picture in pictures(self._settings, self._source):
                    self._picture = picture
                    self._version, self._problem = str(time.time_ns()), ""
            except InputError as error:
                self._problem = redact(str(error))
                await asyncio.sleep(1)

    async def frame(self, at: float | None) -> Frame:
        if self._problem or not self._picture:
            raise InputError(self._problem)
        return Frame(
            picture=self._picture,
            at=self._picture.clock.now(),
            version=self._version,
            notice=self._picture.caveat,
        )


class RecordedFeed:
    """Reads the file again for each moment, so that memory follows the cluster and not the file."""

    def __init__(self, path: Path) -> None:
        self._path, recording = path, Recording(path)
        picture = Picture(view_at(recording))
        self._span = Span(recording.start, recording.end)
        self._notice = f"{recording.flaw.message}." if recording.flaw else ""
        self._last = self._frame(picture, recording.end)
        self._reading = asyncio.Lock()

    async def run(self) -> None:
        await asyncio.Event().wait()

    async def frame(self, at: float | None) -> Frame:
        at = self._span.end if at is None else min(max(at, self._span.start), self._span.end)
        async with self._reading:
            if self._last.at != at:
                self._last = self._frame(Picture(await asyncio.to_thread(view_at, self._path, at)), at)
            return self._last

    def _frame(self, picture: Picture, at: float) -> Frame:
        return Frame(picture=picture, at=at, version=repr(at), notice=self._notice, span=self._span)
