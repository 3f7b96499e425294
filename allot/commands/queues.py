"""`allot queues`."""

from functools import partial
from typing import Annotated

import typer

from allot.commands.options import JsonFlag, Stated, with_stated
from allot.commands.pages import Page, WatchFlag, print_page
from allot.reports.queue_table import draw_queues
from allot.reports.queues import queue_uses
from allot.reports.sources import Source, SourceFlag


@with_stated
def queues(
    stated: Stated,
    watch: WatchFlag = False,
    all_resources: Annotated[
        bool, typer.Option("--all-resources", help="Also show the resources for which a queue has no terms.")
    ] = False,
    source: SourceFlag = Source.AUTO,
    json: JsonFlag = False,
) -> None:
    """Show the tree of queues, with what each is entitled to, holds and waits for."""
    page = Page(queue_uses, partial(draw_queues, all_resources=all_resources))
    with stated.over_release(source.store) as settings:
        print_page(page, settings, source, watch=watch, json=json)
