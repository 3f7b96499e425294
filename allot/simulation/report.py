"""The runs of several policies, summed up and shown side by side."""

import csv
import io
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import fmean, stdev

import msgspec
from rich.box import SIMPLE_HEAD
from rich.console import RenderableType
from rich.table import Table

from allot.offline.meter import QueueFigures
from allot.offline.queues_table import queues_table
from allot.reports.terminal import plain
from allot.simulation.run import LIFETIMES, Point, Run

FORMAT = 1


class Result(msgspec.Struct, frozen=True, kw_only=True):
    """One policy. Figures are means over the seeds."""

    policy: str
    allocated_percent: float  # At the end, or with churn on average.
    allocated_percent_by_seed: list[float]
    allocated_percent_at_full_load: float | None
    pods_offered: float
    pods_placed: float
    cpu_microseconds_per_pod: int
    commonest_refusal: str
    curve: list[Point]  # Percent of load, or with churn lifetimes, and percent allocated.
    queues: list[QueueFigures]


class Report(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    nodes: int
    cards: int
    load: float | None
    seeds: list[int]
    churn: bool
    ignored: dict[str, int]
    results: list[Result]


def summed_up(policy: str, runs: Sequence[Run], *, churn: bool) -> Result:
    scale = 1 if churn else 100
    # A last large pod carries one run further than the others.
    steps = zip(*(run.curve for run in runs), strict=False)
    curve = [
        Point(round(scale * step[0].x, 2), _percent(fmean(point.allocated for point in step)))
        for step in steps
    ]
    refusals: Counter[str] = sum((run.refusals for run in runs), Counter())
    offered = sum(run.offered for run in runs)
    return Result(
        policy=policy,
        allocated_percent=_percent(fmean(run.allocated for run in runs)),
        allocated_percent_by_seed=[_percent(run.allocated) for run in runs],
        allocated_percent_at_full_load=None if churn else dict(curve).get(100),
        pods_offered=offered / len(runs),
        pods_placed=fmean(len(run.placements) for run in runs),
        cpu_microseconds_per_pod=round(1e6 * sum(run.cpu_seconds for run in runs) / (offered or 1)),
        commonest_refusal=max(refusals, key=refusals.__getitem__, default=""),
        curve=curve,
        queues=[_mean_of(name, runs) for name in sorted({each.queue for run in runs for each in run.queues})],
    )


def _mean_of(queue: str, runs: Sequence[Run]) -> QueueFigures:
    found = [msgspec.structs.asdict(each) for run in runs for each in run.queues if each.queue == queue]
    names = [name for name in QueueFigures.__struct_fields__ if name != "queue"]
    means = {name: round(sum(each[name] for each in found) / len(runs), 4) for name in names}
    return msgspec.convert(means | {"queue": queue}, QueueFigures)


def _percent(share: float) -> float:
    return round(100 * share, 2)


def caption(report: Report) -> str:
    seeds = report.seeds
    if len(seeds) > 1:
        order = f"seeds {seeds[0]} to {seeds[-1]}"
    else:
        order = f"seed {seeds[0]}" if seeds else "file order"
    load = f", {report.load:.0%} load" if report.load else ""
    return f"{report.nodes} nodes, {report.cards} cards{load}{' with churn' if report.churn else ''}, {order}"


def draw(report: Report) -> Iterator[RenderableType]:
    end = f"at {report.load:.0%} load" if report.load else "at the end"
    last = f"over lifetimes {LIFETIMES // 2} to {LIFETIMES}" if report.churn else end
    columns = {"Policy": [result.policy for result in report.results]}
    if all(result.allocated_percent_at_full_load for result in report.results):
        columns["Allocated\nat 100% load"] = [
            f"{r.allocated_percent_at_full_load:.2f}%" for r in report.results
        ]
    columns[f"Allocated\n{last}"] = [f"{result.allocated_percent:.2f}%" for result in report.results]
    if len(report.seeds) > 1:
        columns["Standard\ndeviation"] = [f"{stdev(r.allocated_percent_by_seed):.2f}" for r in report.results]
    columns["Pods\nplaced"] = [f"{result.pods_placed:.0f}" for result in report.results]
    unplaced = "Pods\nwaiting" if any(result.queues for result in report.results) else "Pods\ndropped"
    columns[unplaced] = [f"{r.pods_offered - r.pods_placed:.0f}" for r in report.results]
    table = Table(box=SIMPLE_HEAD)
    for heading in columns:
        table.add_column(heading, justify="left" if heading == "Policy" else "right")
    for row in zip(*columns.values(), strict=True):
        table.add_row(*row)
    yield plain(caption(report), "bold")
    yield table
    first = report.results[0]
    if first.queues:
        yield queues_table("Policy", {result.policy: result.queues for result in report.results})
    if first.commonest_refusal:
        yield plain(f"The commonest refusal under {first.policy}: {first.commonest_refusal}", "dim")
    if report.ignored:
        yield plain("Ignored: " + ", ".join(f"{n} {kind}" for kind, n in report.ignored.items()), "dim")
    if not first.pods_offered:
        cause = "No pod arrived below this load. Raise --load" if report.load else "No pod was pending"
        yield plain(f"{cause}. To place the running pods anew, add --repack.")


def placements_csv(run: Run) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(("pod", "node", "cards"))
    writer.writerows((pod, node, "|".join(map(str, cards))) for pod, node, cards in run.placements)
    return text.getvalue()
