"""The tree of queues, as it is drawn in a terminal."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from allot.reports.queues import QueueUse, QueueUses, ResourceUse
from allot.reports.terminal import plain
from scheduler.core.queues.figures import State
from scheduler.core.queues.wording import resource_name, show
from schemas.evictions import show_names
from schemas.queues.queue import GPU, MEMORY, ONE

_FIGURES = ("QUOTA", "GUARANTEE", "LIMIT", "SHARE", "HELD", "BORROWED", "WAITING")
_STYLES = {State.OPEN: "", State.CLOSED: "dim", State.BROKEN: "red"}


def draw_queues(uses: QueueUses, *, all_resources: bool = False) -> RenderableType:
    refused = [plain(f"! {show_names(each.pods)}: {each.message}", "yellow") for each in uses.refused]
    if not uses.queues:
        return Group(Text("There are no queues."), *refused)
    table = Table(box=None, pad_edge=False, collapse_padding=True)
    for heading in ("QUEUE", "RESOURCE"):
        table.add_column(heading, overflow="fold")
    for heading in _FIGURES:
        table.add_column(heading, justify="right", no_wrap=True)
    has_several_dialects = len({queue.dialect for queue in uses.queues}) > 1
    for queue in uses.queues:
        title = _title(queue, with_dialect=has_several_dialects)
        for use in queue.resources:
            if all_resources or use.has_terms or use.resource == GPU:
                table.add_row(title, plain(use.title), *_cells(use))
                title = Text()
    total = ", ".join(f"{resource_name(name)} {_show(name, amount)}" for name, amount in uses.total.items())
    return Group(table, Text(), plain(f"To divide: {total}"), *_notes(uses), *refused)


def _title(queue: QueueUse, *, with_dialect: bool) -> Text:
    name = queue.id if with_dialect and not queue.depth else queue.name
    state = "" if queue.state is State.OPEN else f" ({queue.state.lower()})"
    return plain(f"{'  ' * queue.depth}{name}{state}", _STYLES[queue.state])


def _cells(use: ResourceUse) -> list[Text]:
    name = use.resource
    return [
        Text(_show(name, use.quota)),
        Text(_show(name, use.guarantee or None)),
        Text(_show(name, use.limit)),
        Text(_show(name, use.share)),
        Text(_show(name, use.held), "yellow" if use.borrowed and use.held > use.share else ""),
        Text(_show(name, use.borrowed)),
        Text(_show(name, use.waiting)),
    ]


def _show(resource: str, units: float | None) -> str:
    return "-" if units is None else show(resource, round(units if resource == MEMORY else units * ONE))


def _notes(uses: QueueUses) -> Iterator[Text]:
    for queue in uses.queues:
        if queue.problem:
            yield plain(f"! {queue.problem}", "red")
        if queue.remark:
            yield plain(f"! Queue {queue.name}: {queue.remark}", "yellow")
