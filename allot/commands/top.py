"""`allot top`."""

import asyncio
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import msgspec
import typer
from rich.console import RenderableType
from rich.live import Live

from allot.drawing import draw
from allot.occupancy import occupancy
from allot.options import JsonFlag, console, plain, print_json, with_settings
from allot.quotas import draw_quotas, quota_uses
from allot.sources import live_mirror
from runtime.logs import redact
from runtime.service import until_signalled
from runtime.settings import Settings
from scheduler.core.view import View
from schemas.errors import InputError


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
    json: JsonFlag = False,
) -> None:
    """Show nodes, cards and the pods that use them."""
    page = _Page(quota_uses, draw_quotas) if quotas else _Page(occupancy, draw)
    asyncio.run(until_signalled(_watch(settings, page, json)) if watch else _show(settings, page, json))


async def _show(settings: Settings, page: _Page, json: bool) -> None:
    async with live_mirror(settings) as mirror:
        picture = page.read(mirror.view)
    print_json(picture) if json else console.print(page.draw(picture))


async def _watch(settings: Settings, page: _Page, json: bool) -> None:
    with Live(console=console, auto_refresh=False, redirect_stdout=False) as live:
        while True:
            try:
                await _follow(settings, page, live, json)
            except InputError as error:
                live.update(plain(redact(str(error)), "red"), refresh=True)
                await asyncio.sleep(1)


async def _follow(settings: Settings, page: _Page, live: Live, json: bool) -> None:
    async with live_mirror(settings) as mirror:
        shown = None
        while True:
            if shown != mirror.view.position:
                picture, shown = page.read(mirror.view), mirror.view.position
                if json:
                    print(msgspec.json.encode(picture).decode(), flush=True)
                elif console.is_terminal:
                    live.update(page.draw(picture), refresh=True)
                else:
                    console.print(page.draw(picture))
            await asyncio.sleep(0.5)
            await mirror.catch_up((await mirror.ledger.status()).position)
