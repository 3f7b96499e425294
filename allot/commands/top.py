"""`allot top`."""

import asyncio
from typing import Annotated

import msgspec
import typer
from rich.live import Live

from allot.drawing import draw
from allot.occupancy import occupancy
from allot.options import JsonFlag, console, plain, print_json, with_settings
from allot.sources import live_mirror
from runtime.logs import redact
from runtime.service import until_signalled
from runtime.settings import Settings
from schemas.errors import InputError


@with_settings
def top(
    settings: Settings,
    watch: Annotated[
        bool, typer.Option("--watch", "-w", help="Keep drawing as the cluster changes.")
    ] = False,
    json: JsonFlag = False,
) -> None:
    """Show nodes, cards and the pods that use them."""
    asyncio.run(until_signalled(_watch(settings, json)) if watch else _show(settings, json))


async def _show(settings: Settings, json: bool) -> None:
    async with live_mirror(settings) as mirror:
        picture = occupancy(mirror.view)
    print_json(picture) if json else console.print(draw(picture))


async def _watch(settings: Settings, json: bool) -> None:
    with Live(console=console, auto_refresh=False, redirect_stdout=False) as live:
        while True:
            try:
                await _follow(settings, live, json)
            except InputError as error:
                live.update(plain(redact(str(error)), "red"), refresh=True)
                await asyncio.sleep(1)


async def _follow(settings: Settings, live: Live, json: bool) -> None:
    async with live_mirror(settings) as mirror:
        shown = None
        while True:
            if shown != mirror.view.position:
                picture, shown = occupancy(mirror.view), mirror.view.position
                if json:
                    print(msgspec.json.encode(picture).decode(), flush=True)
                elif console.is_terminal:
                    live.update(draw(picture), refresh=True)
                else:
                    console.print(draw(picture))
            await asyncio.sleep(0.5)
            await mirror.catch_up((await mirror.ledger.status()).position)
