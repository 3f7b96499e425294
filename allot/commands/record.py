"""`allot record`."""

import asyncio
import math
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path
from typing import Annotated

import typer

from allot.commands.options import JsonFlag, Stated, print_json, with_stated
from allot.recording.download import collect, reached_bus
from allot.recording.times import Direction, read_moment, show_moment
from allot.recording.writer import Summary, Writer, compressed_as_named
from allot.reports.terminal import console, plain
from runtime.settings import Settings
from schemas.errors import InputError

_WHEN = "a duration before now (2h), a time of day in UTC (03:15), or a date and time"


@with_stated
def record(
    stated: Stated,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="Compressed if it ends in .gz.")
    ],
    since: Annotated[str, typer.Option(metavar="TIME", help=f"Where to begin: {_WHEN}.")] = "1h",
    until: Annotated[str, typer.Option(metavar="TIME", help="Where to end, if not now.")] = "",
    json: JsonFlag = False,
) -> None:
    """Save a stretch of the history, for `allot replay`. It needs NATS alone."""
    now = time.time()
    start = read_moment(since, "--since", now, Direction.BACKWARDS)
    end = read_moment(until, "--until", now, Direction.BACKWARDS) if until else math.inf
    if start > min(end, now):
        raise InputError(f"--since is later than {'--until' if start > end else 'now'}. Give an earlier time")
    with stated.over_release("nats") as settings:
        summary = asyncio.run(save_history(settings, output, start, end))
    if json:
        print_json({"file": str(output), **vars(summary)})
        return
    span = f"{show_moment(summary.start)} to {show_moment(summary.end)}"
    console.print(
        plain(f"Saved {summary.decisions} decisions in {summary.steps} steps to {output}, from {span}."),
        soft_wrap=True,
    )
    if summary.start > start:
        print("The history reaches no further back.", file=sys.stderr)
    if summary.has_stopped:
        print(
            f"The history stops at {show_moment(summary.latest)}. Did a scheduler run since?", file=sys.stderr
        )
    if summary.gaps:
        print(f"The history has {summary.gaps} gap(s); `allot replay` says where.", file=sys.stderr)


async def save_history(settings: Settings, path: Path, since: float, until: float = math.inf) -> Summary:
    with _replaced_when_whole(path) as file:
        writer = Writer(file.write, since, until)
        async with reached_bus(settings) as bus:
            await collect(bus, writer, since)
        summary = writer.close(time.time())
        if not summary.epochs:
            raise InputError(
                f"NATS at {settings.nats_url} holds no history for that time. "
                "Check that `allot scheduler` ran then, and its setting history_hours"
            )
    return summary


@contextmanager
def _replaced_when_whole(path: Path) -> Iterator[BufferedIOBase]:
    """Write to a draft and rename it at the end, so that a failure leaves an earlier file as it was."""
    if str(path) == "-" or (path.exists() and not path.is_file()):
        raise InputError(f"{path} is not a file. Give -o a name like incident.jsonl.gz")
    draft = path.with_name(f".{path.name[:100]}.{os.getpid()}")
    try:
        with draft.open("wb") as file, compressed_as_named(file, path) as stream:
            yield stream
        draft.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}. Choose another place") from None
    finally:
        if draft.exists():
            draft.unlink()
