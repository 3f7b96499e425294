"""`allot replay`."""

import math
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer
from rich.console import Console, RenderableType
from rich.progress import Progress
from rich.text import Text

from allot.commands.options import JsonFlag, print_json
from allot.recording.reader import Recording
from allot.recording.timeline import view_at
from allot.recording.times import DAY, Direction, is_time_of_day, read_moment, show_moment
from allot.replay.compare import compare
from allot.replay.display import show_comparison, show_story, show_verification
from allot.replay.story import pod_path, tell
from allot.replay.verify import Verification, verify
from allot.reports.terminal import console, draw
from allot.reports.top import occupancy
from allot.simulation.inputs import read_queues
from runtime.config import read_settings_file
from schemas.errors import InputError
from schemas.queues.queue import Queue
from schemas.text import printable

_UNTIL = (
    "Show the cards then: a time of day in UTC (03:15:20), a date and time, or a duration from the start."
)


def replay(
    file: Annotated[Path, typer.Argument(help="A file that `allot record` wrote.", show_default=False)],
    pod: Annotated[str, typer.Option(metavar="NAMESPACE/POD", help="Tell this pod's story.")] = "",
    until: Annotated[str, typer.Option(metavar="TIME", help=_UNTIL)] = "",
    config: Annotated[
        Path | None, typer.Option(help="Compare with a run in which this YAML file changes the settings.")
    ] = None,
    queues: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Compare with a run under these Queue manifests, and no others."),
    ] = None,
    json: JsonFlag = False,
) -> None:
    """Decide a recording again, without any server, and exit 1 if a decision differs or a promise broke."""
    settings = read_settings_file(config) if config else None
    other_queues = read_queues(queues) if queues else []
    errors = Console(stderr=True)
    with Progress(console=errors, transient=True, disable=not errors.is_terminal) as progress:
        task = progress.add_task("Replaying", total=None)
        recording = Recording(file, lambda done, size: progress.update(task, completed=done, total=size))
        moment = _read_until(until, recording)
        result, shown = _examine(recording, pod, moment, settings, other_queues)
    flaw, overshoot = recording.flaw, moment - recording.end
    # Only the recording's end tells whether a time of day meant the day of its start or the next.
    if is_time_of_day(until) and 0 < recording.start - (moment - DAY) < overshoot:
        raise _too_early(recording)
    if until and overshoot > 0.002 and not flaw:
        print(f"The recording ends at {show_moment(recording.end)}, before --until.", file=sys.stderr)
    if json:
        print_json(msgspec.to_builtins(result) | ({"cut": flaw.message} if flaw else {}))
    else:
        for part in shown:
            console.print(part, soft_wrap=isinstance(part, Text))
    if flaw and not flaw.truncated:
        raise InputError(flaw.message)
    if flaw:
        print(f"{printable(flaw.message)}.", file=sys.stderr)
    if isinstance(result, Verification) and (result.different or result.broken_promises):
        raise typer.Exit(1)


def _read_until(text: str, recording: Recording) -> float:
    if not text:
        return math.inf
    # Times are printed to the millisecond, and one that is typed back must include its own step.
    until = read_moment(text, "--until", recording.start, Direction.FORWARDS) + 0.001
    if until < recording.start:
        raise _too_early(recording)
    return until


def _too_early(recording: Recording) -> InputError:
    return InputError(
        f"--until is before {show_moment(recording.start)}, when the recording begins. Give a later time"
    )


def _examine(
    recording: Recording, pod: str, until: float, settings: dict[str, Any] | None, queues: list[Queue]
) -> tuple[object, Iterable[RenderableType]]:
    if settings is not None or queues:
        comparison = compare(recording, settings or {}, pod and pod_path(pod), until, queues)
        return comparison, show_comparison(comparison)
    if pod:
        story = tell(recording, pod, until)
        return story, show_story(story)
    if until < math.inf:
        picture = occupancy(view_at(recording, until), until)
        return picture, [draw(picture)]
    verification = verify(recording)
    return verification, show_verification(verification)
