"""What `allot replay` finds, as text for a terminal."""

from collections.abc import Iterator
from typing import NamedTuple

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from allot.offline.meter import Fate
from allot.offline.queues_table import queues_table
from allot.replay.compare import Comparison
from allot.replay.story import Story
from allot.replay.verify import Verification
from allot.reports.terminal import plain
from schemas.evictions import show_names
from schemas.text import quoted, to_json


class _Row(NamedTuple):
    title: str
    field: str  # Of `Figures`.
    pattern: str


_RUNS = ("recorded", "rerun", "other")
_ROWS = (
    _Row("Pods placed", "placed", "{}"),
    _Row("  otherwise than recorded", "placed_otherwise", "{}"),
    _Row("Pods never placed", "never_placed", "{}"),
    _Row("Evictions", "evictions", "{}"),
    _Row("Mean wait", "mean_wait_seconds", "{:.2f} s"),
    _Row("95th percentile wait", "p95_wait_seconds", "{:.2f} s"),
    _Row("Longest wait", "longest_wait_seconds", "{:.2f} s"),
    _Row("Mean GPU memory allocated", "mean_gpu_memory_allocated", "{:.1%}"),
    _Row("Peak GPU memory allocated", "peak_gpu_memory_allocated", "{:.1%}"),
    _Row("Mean GPU cores allocated", "mean_gpu_cores_allocated", "{:.1%}"),
)


def show_verification(result: Verification) -> Iterator[Text]:
    yield Text(f"From {result.start} to {result.end}")
    yield Text(
        f"Steps: {result.steps}  Epochs: {result.epochs}  "
        f"Workers: {result.workers}  Conflicts: {result.conflicts}"
    )
    yield from map(plain, result.notes)
    for each in result.differences:
        yield plain(f"{each.at} position {each.position}, by {each.worker}", "red")
        yield plain(f"  recorded: {each.recorded}")
        yield plain(f"  replayed: {each.replayed}")
    for breach in result.breaches:
        yield plain(f"{breach.at} position {breach.position}: {breach.problem}", "red")
    if result.before_checkpoint:
        yield Text(f"Left out: {result.before_checkpoint} decision(s) begun before a checkpoint.")
    # Rounded down, so that only a perfect replay shows 100%.
    share = f" ({1000 * result.same // result.decisions / 10:g}%)" if result.decisions else ""
    yield Text(f"{result.same} of {result.decisions} decisions came out the same{share}.", "bold")
    broken = result.broken_promises
    yield Text(f"Promises were broken {broken} time(s)." if broken else "No promise was broken.", "bold")


def show_story(story: Story) -> Iterator[Text]:
    last_heading = ""
    for each in story.events:
        day, clock = each.at.removesuffix("Z").split("T")
        heading = f"{story.pod} (uid {each.uid}), on {day} in UTC"
        if heading != last_heading:
            last_heading = heading
            yield plain(heading, "bold")
        yield Text(f"{clock}  ", "dim") + Text(f"{each.event:<12}", "cyan") + plain(each.message)


def show_comparison(comparison: Comparison) -> Iterator[RenderableType]:
    for name, values in comparison.changed_settings.items():
        old, new = (quoted(to_json(value).strip('"')) for value in values)
        yield plain(f"{name}: {old} in the recording, {new} in the other run")
    if comparison.other_queues:
        yield plain(f"The other run has only these queues: {show_names(comparison.other_queues)}")
    elif not comparison.changed_settings:
        yield Text("The file changes no setting that decisions depend on.")
    table = Table("", box=None, pad_edge=False)
    for title in _RUNS:
        table.add_column(title, justify="right")
    runs = (comparison.recorded, comparison.rerun, comparison.other)
    for title, field, pattern in _ROWS:
        table.add_row(title, *(pattern.format(getattr(figures, field)) for figures in runs))
    yield table
    if any(figures.queues for figures in runs):
        yield Text()
        yield queues_table("Run", {title: each.queues for title, each in zip(_RUNS, runs, strict=True)})
    for each in comparison.pods:
        yield plain(f"{each.pod}: {_fate(each.recorded)} -> {_fate(each.other)}")


def _fate(fate: Fate) -> str:
    cards = f" ({', '.join(fate.cards)})" if fate.cards else ""
    parts = []
    if fate.wait_seconds is not None:
        parts.append(f"{fate.node}{cards} after {fate.wait_seconds:.1f} s")
    if fate.evicted:
        parts.append("evicted")
    return ", ".join(parts) or "not placed"
