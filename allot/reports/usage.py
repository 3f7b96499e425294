"""GPU-hours by queue, namespace and model, over a period of a recording."""

import csv
import io
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence

import msgspec
from rich.table import Table

from allot.recording.reader import Opening, Recording
from allot.recording.timeline import Records, apply_changes
from allot.recording.times import show_moment
from allot.reports.terminal import plain
from scheduler.core.queues.uses import Account, Use, Uses, gpu_seconds
from schemas.queues.queue import name_in, queue_id
from schemas.text import printable

FORMAT = 1
COLUMNS = Account._fields

_FORMULA = re.compile(r"""(^|;)([ "]*[-=+@])""")


class Row(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """It has only the columns that were asked for."""

    queue: str | None = None  # Empty for pods in none, as is its dialect.
    dialect: str | None = None
    namespace: str | None = None
    model: str | None = None  # Empty if the cards are not known.
    gpu_hours: float


class UsageReport(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    start: str
    end: str
    by: list[str]
    breaks: int  # Times that the history starts over in the period: after a rebuild, or a gap.
    gpu_hours: float
    rows: list[Row]  # The largest first.


def measure(recording: Recording, since: float, until: float, by: Sequence[str]) -> UsageReport:
    uses, seconds, breaks = Uses(), defaultdict[Account, float](float), 0
    since = max(since, recording.start)

    def add(ended: Iterable[Use], end: float) -> None:
        for account, amount in gpu_seconds(ended, since, end).items():
            seconds[account._replace(**{name: "" for name in COLUMNS if name not in by})] += amount

    for item in recording:
        if item.at > until:
            break
        if isinstance(item, Opening):
            view, keys = Records(item).view(), []
            breaks += 1 if item.at > since else 0
        else:
            apply_changes(view, item.changes)
            keys = [change.key for change in item.changes]
        add(uses.note(view, keys, item.at), until)
    end = min(until, recording.end)
    add(uses.open.values(), end)
    largest_first = sorted(seconds.items(), key=lambda item: (-item[1], item[0]))
    return UsageReport(
        start=show_moment(min(since, end)),
        end=show_moment(end),
        by=list(by),
        breaks=breaks,
        gpu_hours=_hours(sum(seconds.values())),
        rows=[_row(account, amount, by) for account, amount in largest_first],
    )


def _hours(seconds: float) -> float:
    return round(seconds / 3600, 6)


def _row(account: Account, seconds: float, by: Collection[str]) -> Row:
    cells = {name: getattr(account, name) for name in by}
    if "queue" in by:
        cells["dialect"], _, cells["queue"] = account.queue.partition("/")
    return Row(**cells, gpu_hours=_hours(seconds))


def queue_titles(ids: Iterable[str]) -> dict[str, str]:
    """Give each queue its name alone, unless another dialect has that too."""
    distinct = set(ids)
    namesakes = Counter(map(name_in, distinct))
    return {each: each if namesakes[name_in(each)] > 1 else name_in(each) for each in distinct}


def as_table(report: UsageReport) -> Table:
    table = Table(box=None, pad_edge=False, show_footer=True)
    for name in report.by:
        table.add_column(name.capitalize(), "Total" if name == report.by[0] else "", overflow="fold")
    table.add_column("GPU-hours", f"{report.gpu_hours:,.3f}", justify="right", no_wrap=True)
    titles = queue_titles(map(_queue_of, report.rows))
    for row in report.rows:
        cells = {
            "queue": titles[_queue_of(row)] or "(none)",
            "namespace": row.namespace or "",
            "model": row.model or "(unknown)",
        }
        table.add_row(*(plain(cells[name]) for name in report.by), f"{row.gpu_hours:,.3f}")
    return table


def _queue_of(row: Row) -> str:
    return queue_id(row.dialect, row.queue) if row.dialect and row.queue else ""


def as_csv(report: UsageReport) -> str:
    columns = [each for name in report.by for each in (("queue", "dialect") if name == "queue" else (name,))]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(("start", "end", *columns, "gpu_hours"))
    for row in report.rows:
        cells = (_as_text(getattr(row, name)) for name in columns)
        writer.writerow((report.start, report.end, *cells, f"{row.gpu_hours:.6f}"))
    return text.getvalue()


def _as_text(cell: str) -> str:
    """A spreadsheet would run a model named =A1, and some begin a new cell at a semicolon."""
    return _FORMULA.sub(r"\1'\2", printable(cell))
