"""`allot shadow`."""

import asyncio
import math
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from io import BufferedIOBase
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import replace
from rich.text import Text

from allot.commands.options import JsonFlag, print_json, with_settings
from allot.recording.times import read_duration
from allot.recording.writer import compressed_as_named
from allot.reports.terminal import console
from allot.shadow.evictions import EVENTS
from allot.shadow.feed import Feed
from allot.shadow.report import Report, show_report, show_unread
from allot.shadow.rights import resource_of, unreadable
from allot.shadow.trial import Trial
from runtime.kube import Kube
from runtime.service import together, until_signalled
from runtime.settings import Settings
from schemas.errors import InputError
from schemas.events import Gone
from schemas.fact import Fact
from schemas.text import quoted
from schemas.vendors import vendors_of

_REPORT_SECONDS = 3600
_LOOK_SECONDS = 1
_LOOKING_SHARE = 0.05  # Of the time, at most. A look at a large cluster is dear.


@with_settings
def shadow(
    settings: Settings,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="Save a recording. Compressed if it ends in .gz."
        ),
    ] = None,
    duration: Annotated[
        str, typer.Option("--for", metavar="TIME", help="Stop after this long, like 3d. Or press Ctrl-C.")
    ] = "",
    every: Annotated[
        str,
        typer.Option(
            metavar="TIME", help="Print the report so far this often. Default: 1h, but not as JSON."
        ),
    ] = "",
    json: JsonFlag = False,
) -> None:
    """Decide the cluster's pods in memory, beside its real scheduler, and compare. It only reads."""
    seconds = _seconds("--for", duration)
    interval = _seconds("--every", every) if every or json else _REPORT_SECONDS

    def show(report: Report) -> None:
        if json:
            print_json(report, one_line=bool(every))
        else:
            for part in show_report(report):
                console.print(part, soft_wrap=isinstance(part, Text))

    with _new_recording(output) as file:
        report = asyncio.run(_Run(settings, file, seconds, interval, show).final_report())
    show(report)


def _seconds(flag: str, text: str) -> float:
    seconds = read_duration(text) if text else math.inf
    if not seconds:
        raise InputError(f"{flag} is {quoted(text)}. Give a duration like 90s, 2h or 3d")
    return seconds


class _Run:
    def __init__(
        self,
        settings: Settings,
        file: BufferedIOBase,
        seconds: float,
        interval: float,
        show: Callable[[Report], None],
    ) -> None:
        self._settings, self._file = settings, file
        self._seconds, self._interval, self._show = seconds, interval, show
        self._feed = Feed(self._deliver)
        self._trial: Trial | None = None
        self._report_at = math.inf
        self._blind_seconds = 0.0
        self._unread: tuple[str, ...] = ()

    async def final_report(self) -> Report:
        self._limit = asyncio.timeout(None)
        await until_signalled(self._follow())
        if self._trial is None:
            raise InputError("stopped before the cluster was listed, so there is nothing to report")
        report = self._report(self._trial)
        self._trial.end_recording()
        return replace(report, final=True)

    def _report(self, trial: Trial) -> Report:
        report = trial.report(time.time(), self._feed.evictions.count)
        return replace(report, blind_seconds=round(self._blind_seconds), unread=self._unread)

    async def _follow(self) -> None:
        wanted = vendors_of(self._settings.policy).annotation_keys
        async with Kube.of(self._settings) as kube:
            denied = await unreadable(kube)
            self._unread = tuple(map(resource_of, denied))
            if denied:
                print(show_unread(self._unread), file=sys.stderr)
            with suppress(TimeoutError):
                async with self._limit:
                    feeding = self._feed.run(kube, wanted, with_events=EVENTS not in denied)
                    await together(feeding, self._keep_looking())

    def _deliver(self, changes: Sequence[Fact | Gone]) -> None:
        if self._trial:
            self._trial.give(changes, time.time())
            return
        self._trial = Trial(self._settings.policy, changes, time.time(), self._file.write)
        self._report_at = time.monotonic() + self._interval
        if self._seconds < math.inf:
            self._limit.reschedule(asyncio.get_running_loop().time() + self._seconds)
        print("Following the cluster. Ctrl-C stops, and prints the report.", file=sys.stderr, flush=True)

    async def _keep_looking(self) -> None:
        while True:
            began, spent_before = time.monotonic(), time.process_time()
            if self._trial:
                self._trial.look(time.time())
                self._file.flush()
                if began >= self._report_at:
                    self._report_at = began + self._interval
                    self._show(self._report(self._trial))
            # By CPU time, or a process that was suspended during a look would sleep for twenty times as long.
            await asyncio.sleep(max(_LOOK_SECONDS, (time.process_time() - spent_before) / _LOOKING_SHARE))
            if self._trial and set(self._feed.health.problems.values()) - {"starting"}:
                self._blind_seconds += time.monotonic() - began


@contextmanager
def _new_recording(path: Path | None) -> Iterator[BufferedIOBase]:
    """It is written in place, so that a trial that is killed leaves all but its last moment."""
    target = path or Path(os.devnull)
    try:
        file = target.open("xb" if path else "wb")
    except OSError as error:
        raise InputError(f"cannot create {path}: {error.strerror}. Give -o another name") from None
    with file, compressed_as_named(file, target) as stream:
        try:
            yield stream
        finally:
            if path and not stream.tell():
                path.unlink()
