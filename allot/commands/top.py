"""`allot top`."""

from typing import Annotated

import typer

from allot.commands.options import JsonFlag, with_settings
from allot.commands.pages import Page, WatchFlag, print_page
from allot.reports.quotas import draw_quotas, quota_uses
from allot.reports.sources import Source, SourceFlag
from allot.reports.terminal import draw
from allot.reports.top import occupancy
from runtime.settings import Settings


@with_settings
def top(
    settings: Settings,
    watch: WatchFlag = False,
    quotas: Annotated[
        bool, typer.Option("--quotas", help="Show each quota's use and limit instead.")
    ] = False,
    source: SourceFlag = Source.AUTO,
    json: JsonFlag = False,
) -> None:
    """Show nodes, cards and the pods that use them."""
    page = Page(quota_uses, draw_quotas) if quotas else Page(occupancy, draw)
    print_page(page, settings, source, watch=watch, json=json)
