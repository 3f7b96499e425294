"""Prints a page about the cluster, once or each time that it changes."""

import asyncio
import sys
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import typer
from rich.console import RenderableType
from rich.live import Live

from allot.commands.options import print_json
from allot.reports.sources import Source, one_picture, pictures
from allot.reports.terminal import console, plain
from runtime.logs import redact
from runtime.service import until_signalled
from runtime.settings import Settings
from scheduler.core.view.view import View
from schemas.errors import InputError
from schemas.text import printable

WatchFlag = Annotated[bool, typer.Option("--watch", "-w", help="Keep drawing as the cluster changes.")]


class Page(NamedTuple):
    read: Callable[[View], Any]
    draw: Callable[[Any], RenderableType]


def print_page(page: Page, settings: Settings, source: Source, *, watch: bool, json: bool) -> None:
    show = _watch if watch else _show
    asyncio.run(until_signalled(show(settings, source, page, json)))


async def _show(settings: Settings, source: Source, page: Page, json: bool) -> None:
    content = page.read((await one_picture(settings, source)).view)
    if json:
        print_json(content)
    else:
        console.print(page.draw(content))


async def _watch(settings: Settings, source: Source, page: Page, json: bool) -> None:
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
