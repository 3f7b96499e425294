"""Where the page's cluster comes from: the present, or a recording."""

import asyncio
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from allot.dashboard.events import Event, read_events
from allot.recording.reader import Recording
from allot.recording.timeline import view_at
from allot.reports.sources import OTHER_CONFIG, SURVEY_SECONDS, Picture, Source, polled_pictures
from runtime.logs import redact
from runtime.settings import Settings
from schemas.errors import InputError

_STALE_SECONDS = 8  # A sound ledger is confirmed about every second.
_REWORD_SECONDS = 10  # Messages also change with the time alone.


class Span(NamedTuple):
    start: float
    end: float

    def nearest(self, at: float | None) -> float:
        return self.end if at is None else min(max(at, self.start), self.end)


@dataclass(frozen=True, kw_only=True)
class Frame:
    picture: Picture
    at: float
    version: str  # Equal versions have equal content.
    notice: str = ""
    stale: str = ""  # Why it may be behind the cluster.
    span: Span | None = None  # Of a recording.


class Feed(Protocol):
    async def run(self) -> None: ...

    async def frame(self, at: float | None) -> Frame: ...


class LiveFeed:
    def __init__(self, settings: Settings, source: Source) -> None:
        self._settings, self._source = settings, source
        self._picture: Picture | None = None
        self._problem = "the cluster is being read"

    async def run(self) -> None:
        while True:
            try:
                async for picture in polled_pictures(self._settings, self._source):
                    self._picture, self._problem = picture, ""
            except InputError as error:
                self._problem = redact(str(error))
                await asyncio.sleep(1)

    async def frame(self, at: float | None) -> Frame:
        if self._problem or not self._picture:
            raise InputError(self._problem)
        picture, now = self._picture, self._picture.clock.now()
        return Frame(
            picture=picture,
            at=now,
            version=f"{picture.version}-{now // _REWORD_SECONDS:.0f}",
            notice=OTHER_CONFIG if picture.has_other_config else picture.caveat,
            stale=_staleness(picture, now),
        )


def _staleness(picture: Picture, now: float) -> str:
    age = now - picture.freshness.current_at
    if picture.surveyed:
        return "Kubernetes is slow to answer" if age > 2 * SURVEY_SECONDS + _STALE_SECONDS else ""
    if age <= _STALE_SECONDS:
        return ""
    return picture.freshness.obstacle or "no worker has confirmed it. Check that NATS and Redis answer"


class RecordedFeed:
    """Reads the file again for each moment, so that memory follows the cluster and not the file."""

    def __init__(self, path: Path) -> None:
        self._path, recording = path, Recording(path)
        picture = Picture(view_at(recording))
        self.span = Span(recording.start, recording.end)
        self._notice = f"{recording.flaw.message}." if recording.flaw else ""
        self._last = self._frame(picture, recording.end)
        self._reading = asyncio.Lock()
        self._events: asyncio.Task[list[Event]] | None = None

    async def run(self) -> None:
        await asyncio.Event().wait()

    async def frame(self, at: float | None) -> Frame:
        at = self.span.nearest(at)
        async with self._reading:
            if self._last.at != at:
                self._last = self._frame(Picture(await asyncio.to_thread(view_at, self._path, at)), at)
            return self._last

    async def events(self) -> list[Event]:
        """They take a second pass over the file, for which the first picture need not wait."""
        if self._events is None:
            self._events = asyncio.create_task(asyncio.to_thread(read_events, Recording(self._path)))
        return await asyncio.shield(self._events)

    def _frame(self, picture: Picture, at: float) -> Frame:
        return Frame(picture=picture, at=at, version=repr(at), notice=self._notice, span=self.span)
