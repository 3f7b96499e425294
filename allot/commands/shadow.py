"""`allot shadow`."""

import asyncio
import gzip
import math
import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from io import BufferedIOBase
from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from allot.commands.options import JsonFlag, print_json, with_settings
from allot.recording.times import read_duration
from allot.reports.terminal import console
from allot.shadow.feed import Feed, check_rights
from allot.shadow.report import Report, show_report
from allot.shadow.trial import Trial
from runtime.kube import Kube
from runtime.service import together, until_signalled
from runtime.settings import Settings
from schemas.errors import InputError
from schemas.events import Gone
from schemas.fact import Fact
from schemas.text import quoted
from schemas.vendors import vendors_of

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
    json: JsonFlag = False,
) -> None:
    """Decide the cluster's pods in memory, beside its real scheduler, and compare. It only reads."""
    seconds = read_duration(duration) if duration else math.inf
    if not seconds:
        raise InputError(f"--for is {quoted(duration)}. Give a duration like 90s, 2h or 3d")
    with _new_recording(output) as file:
        report = asyncio.run(_Run(settings, file).report_after(seconds))
    if json:
        print_json(report)
    else:
        for part in show_report(report):
            console.print(part, soft_wrap=isinstance(part, Text))


class _Run:
    def __init__(self, settings: Settings, file: BufferedIOBase) -> None:
        self._settings, self._file = settings, file
        self._feed = Feed(self._deliver)
        self._trial: Trial | None = None
        self._blind_seconds = 0.0

    async def report_after(self, seconds: float) -> Report:
        self._seconds, self._limit = seconds, asyncio.timeout(None)
        await until_signalled(self._follow())
        if self._trial is None:
            raise InputError("stopped before the cluster was listed, so there is nothing to report")
        return self._trial.finish(time.time(), self._feed.preemptions, self._blind_seconds)

    async def _follow(self) -> None:
        wanted = vendors_of(self._settings.policy).annotation_keys
        async with Kube.of(self._settings) as kube:
            await check_rights(kube)
            with suppress(TimeoutError):
                async with self._limit:
                    await together(self._feed.run(kube, wanted), self._keep_looking())

    def _deliver(self, changes: Sequence[Fact | Gone]) -> None:
        if self._trial:
            self._trial.give(changes, time.time())
            return
        self._trial = Trial(self._settings.policy, changes, time.time(), self._file.write)
        if self._seconds < math.inf:
            self._limit.reschedule(asyncio.get_running_loop().time() + self._seconds)
        print("Following the cluster. Ctrl-C stops, and prints the report.", file=sys.stderr, flush=True)

    async def _keep_looking(self) -> None:
        while True:
            began = time.monotonic()
            if self._trial:
                self._trial.look(time.time())
                self._file.flush()
            await asyncio.sleep(max(_LOOK_SECONDS, (time.monotonic() - began) / _LOOKING_SHARE))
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
    packs = path is not None and path.suffix.lower() == ".gz"
    with file, gzip.GzipFile("", "wb", 6, file) if packs else nullcontext(file) as stream:
        try:
            yield stream
        finally:
            if path and not stream.tell():
                path.unlink()
