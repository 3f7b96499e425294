"""`allot top`."""

import asyncio
import sys
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import typer
from rich.console import RenderableType
from rich.live import Live

from allot.commands.options import JsonFlag, print_json, with_settings
from allot.reports.quotas import draw_quotas, quota_uses
from allot.reports.sources import Source, SourceFlag, one_picture, pictures
from allot.reports.terminal import console, draw, plain
from allot.reports.top import occupancy
from runtime.logs import redact
from runtime.service import until_signalled
from runtime.settings import Settings
from scheduler.core.view.view import View
from schemas.errors import InputError
from schemas.text import printable


class _Page(NamedTuple):
    read: Callable[[View], Any]
    draw: Callable[[Any], RenderableType]


@with_settings
def top(
    settings: Settings,
    watch: Annotated[
        bool, typer.Option("--watch", "-w", help="Keep drawing as the cluster changes.")
    ] = False,
    quotas: Annotated[
        bool, typer.Option("--quotas", help="Show each quota's use and limit instead.")
    ] = False,
    source: SourceFlag = Source.AUTO,
    json: JsonFlag = False,
) -> None:
    """Show nodes, cards and the pods that use them."""
    page = _Page(quota_uses, draw_quotas) if quotas else _Page(occupancy, draw)
    show = _watch if watch else _show
    asyncio.run(until_signalled(show(settings, source, page, json)))


async def _show(settings: Settings, source: Source, page: _Page, json: bool) -> None:
    content = page.read((await one_picture(settings, source)).view)
    if json:
        print_json(content)
    else:
        console.print(page.draw(content))


async def _watch(settings: Settings, source: Source, page: _Page, json: bool) -> None:
    told = ""  # The problem that was printed last, so that an outage is told once.
    with Live(console=console, auto_refresh=False, redirect_stdout=False) as live:
        while True:
            try:
                async for picture in pictures(settings, source):
                    content, told = page.read(picture.view), ""
                    if json:
                        print_json(content, one_line=True)
                    elif console.is_terminal:
                        live.update(page.draw(content), refresh=True)
                    else:
                        console.print(page.draw(content))
            except InputError as error:
                problem = redact(str(error))
                if console.is_terminal and not json:
                    live.update(plain(problem, "red"), refresh=True)
                elif problem != told:
                    print(f"allot: {printable(problem)}", file=sys.stderr)
                    told = problem
                await asyncio.sleep(1)
