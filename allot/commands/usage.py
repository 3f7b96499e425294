"""`allot usage`."""

import asyncio
import math
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from allot.commands.options import JsonFlag, Stated, print_json, with_stated
from allot.commands.record import save_history
from allot.recording.reader import Recording
from allot.recording.times import Direction, read_moment, show_moment
from allot.reports.terminal import console, plain
from allot.reports.usage import COLUMNS, UsageReport, as_csv, as_table, measure
from runtime.settings import Settings
from schemas.errors import InputError
from schemas.text import comma_list, printable, quoted

_SINCE = (
    "Where to begin: a date and time, a time of day in UTC (03:15), or a duration (2h) before now or, "
    "in a file, from its start."
)


@with_stated
def usage(
    stated: Stated,
    file: Annotated[
        Path | None,
        typer.Argument(help="A file that `allot record` wrote. Without one, the history in NATS."),
    ] = None,
    since: Annotated[str, typer.Option(metavar="TIME", help=_SINCE)] = "",
    until: Annotated[str, typer.Option(metavar="TIME", help="Where to end, written likewise.")] = "",
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMNS", help="Any of queue, namespace and model. Default: all three."),
    ] = None,
    csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    json: JsonFlag = False,
) -> None:
    """Add up the GPU-hours of each queue, namespace and card model."""
    columns = list(dict.fromkeys(comma_list(",".join(by or ()).lower()) or COLUMNS))
    if unknown := [name for name in columns if name not in COLUMNS]:
        raise InputError(f"--by has {quoted(unknown[0])}. Name any of {', '.join(COLUMNS)}")
    if csv and json:
        raise InputError("--csv and --json exclude each other. Give one")
    if file:
        report = _of_file(file, since, until, columns)
    else:
        with stated.over_release("nats") as settings:
            report = _of_history(settings, since, until, columns)
    if report.breaks:
        _warn(f"The history starts over {report.breaks} time(s). Around those, some use is estimated")
    if json:
        print_json(report)
    elif csv:
        sys.stdout.buffer.write(as_csv(report).encode())
        sys.stdout.buffer.flush()
    else:
        console.print(plain(f"From {report.start} to {report.end}"), as_table(report), sep="\n")


def _of_file(path: Path, since: str, until: str, by: list[str]) -> UsageReport:
    recording = Recording(path)
    start, end = _period(since, until, recording.start, Direction.FORWARDS)
    report = measure(recording, start, end, by)
    if recording.flaw and not recording.flaw.truncated:
        raise InputError(recording.flaw.message)
    if recording.flaw:
        _warn(recording.flaw.message)
    if end < recording.start:
        raise InputError(f"{path} begins at {show_moment(recording.start)}. Give a later --until")
    if start > recording.end:
        raise InputError(f"{path} ends at {show_moment(recording.end)}. Give an earlier --since")
    if 0 < start < recording.start or recording.end < end < math.inf:
        _warn(f"The recording covers only {report.start} to {report.end} of that time")
    return report


def _of_history(settings: Settings, since: str, until: str, by: list[str]) -> UsageReport:
    now = time.time()
    start, end = _period(since, until, now, Direction.BACKWARDS)
    if start > now:
        raise InputError("--since is later than now. Give an earlier time")
    with TemporaryDirectory() as folder:
        path = Path(folder, "history.jsonl.gz")
        summary = asyncio.run(save_history(settings, path, start, end))
        if since and summary.start > start:
            _warn(f"The history reaches back only to {show_moment(summary.start)}")
        if summary.has_stopped:
            _warn(f"The history stops at {show_moment(summary.latest)}. Nothing is counted after that")
            end = summary.latest
        return measure(Recording(path), start, end, by)


def _period(since: str, until: str, origin: float, direction: Direction) -> tuple[float, float]:
    start = read_moment(since, "--since", origin, direction) if since else 0
    end = read_moment(until, "--until", origin, direction) if until else math.inf
    if start > end:
        raise InputError("--since is later than --until. Give an earlier time")
    return start, end


def _warn(message: str) -> None:
    print(f"{printable(message)}.", file=sys.stderr)
