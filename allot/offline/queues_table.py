"""Each queue's figures in one or several runs, as a table for a terminal."""

from collections.abc import Mapping, Sequence

from rich.table import Table

from allot.offline.meter import QueueFigures
from allot.reports.terminal import plain
from allot.reports.usage import queue_titles

_HEADINGS = ("Placed", "Never\nplaced", "Evictions", "Mean\nwait", "95th\nperc.", "Longest", "GPU-\nhours")


def queues_table(heading: str, runs: Mapping[str, Sequence[QueueFigures]]) -> Table:
    table = Table(box=None, pad_edge=False)
    for title in ("Queue", heading):
        table.add_column(title, overflow="fold")
    for title in _HEADINGS:
        table.add_column(title, justify="right", no_wrap=True)
    rows = sorted(((run, each) for run in runs for each in runs[run]), key=lambda row: row[1].queue)
    titles = queue_titles(each.queue for _, each in rows)
    for run, each in rows:
        counts = (f"{count:.0f}" for count in (each.placed, each.never_placed, each.evictions))
        waits = (each.mean_wait_seconds, each.p95_wait_seconds, each.longest_wait_seconds)
        name = plain(titles[each.queue] or "(none)")
        table.add_row(name, run, *counts, *(f"{wait:.0f} s" for wait in waits), f"{each.gpu_hours:.2f}")
    return table
