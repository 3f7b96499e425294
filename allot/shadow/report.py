"""What a trial beside another scheduler found."""

from collections.abc import Iterable, Iterator

import msgspec
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from allot.reports.terminal import plain

LIMITS = (
    "Pods leave when they really left. One that Allot starts earlier does not end earlier, and one that it "
    "evicts is not replaced. So this says nothing of throughput or completion times.",
    "Allot's binds are instant here and never fail. The real waits include the time to decide and bind.",
    "Pods that were bound when they were first seen stay where they are, on both sides.",
    "Real evictions are counted from the victims' conditions and from KAI's Events, which can be too few. "
    "Real victims leave Allot's side too.",
    "The other scheduler's books are read from its pods' annotations, not from its memory. "
    "Allocated is not used: nothing here measures a GPU.",
)

_ROWS = {
    "Pods placed": "{0.placed}",
    "  only on this side": "{0.placed_only_here}",
    "Pods never placed": "{0.never_placed}",
    "Evictions": "{0.evictions}",
    "Mean wait": "{0.mean_wait_seconds:.2f} s",
    "95th percentile wait": "{0.p95_wait_seconds:.2f} s",
    "Longest wait": "{0.longest_wait_seconds:.2f} s",
    "Mean GPU memory allocated": "{0.mean_gpu_memory_allocated:.1%}",
    "Peak GPU memory allocated": "{0.peak_gpu_memory_allocated:.1%}",
    "Mean GPU cores allocated": "{0.mean_gpu_cores_allocated:.1%}",
    "Mean cards opened": "{0.mean_cards_opened:.1f}",
    "Mean nodes opened": "{0.mean_nodes_opened:.1f}",
}


class Side(msgspec.Struct, frozen=True, kw_only=True):
    placed: int
    placed_only_here: int
    never_placed: int
    evictions: int
    mean_wait_seconds: float
    p95_wait_seconds: float
    longest_wait_seconds: float
    mean_gpu_memory_allocated: float
    peak_gpu_memory_allocated: float
    mean_gpu_cores_allocated: float
    mean_cards_opened: float
    mean_nodes_opened: float


class Lopsided(msgspec.Struct, frozen=True, kw_only=True):
    """A pod that one side started, and the other did not."""

    pod: str
    by: str  # "real" or "allot".
    node: str


class Report(msgspec.Struct, frozen=True, kw_only=True):
    start: str
    end: str
    schedulers: tuple[str, ...]
    final: bool = False
    blind_seconds: int = 0  # While some kind could not be watched.
    unread: tuple[str, ...] = ()  # Resources that the kubeconfig may not read.
    real: Side
    allot: Side
    started_by_one: list[Lopsided]
    books_differ: list[str]
    cannot_show: tuple[str, ...] = LIMITS


def show_unread(resources: Iterable[str]) -> str:
    return f"This kubeconfig may not read these, so they count as empty: {', '.join(resources)}."


def show_report(report: Report) -> Iterator[RenderableType]:
    period = f"{'From' if report.final else 'So far, from'} {report.start} to {report.end}"
    yield plain(f"{period}, for the pods of {', '.join(report.schedulers)}")
    if report.unread:
        yield Text(show_unread(report.unread))
    if report.blind_seconds:
        yield Text(f"A watch was down for about {report.blind_seconds} s. Its changes count late, or never.")
    table = Table("", box=None, pad_edge=False)
    for title in ("real", "Allot"):
        table.add_column(title, justify="right")
    for title, pattern in _ROWS.items():
        table.add_row(title, pattern.format(report.real), pattern.format(report.allot))
    yield table
    for each in report.started_by_one:
        starter = "Allot" if each.by == "allot" else "the real scheduler"
        yield plain(f"Only {starter} started {each.pod}, on {each.node}")
    for problem in report.books_differ:
        yield plain(f"By Allot's books, {problem}", "red")
    if not report.books_differ:
        yield Text("By Allot's books, no card was overbooked and no pod was understated.")
    if report.final:
        yield Text("What this comparison cannot show:", "bold")
        yield from (Text(f"- {limit}") for limit in report.cannot_show)
