"""`allot dashboard`."""

import asyncio
from pathlib import Path
from typing import Annotated

import typer

from allot.commands.options import JsonFlag, with_settings
from allot.dashboard.feeds import Feed, LiveFeed, RecordedFeed
from allot.dashboard.server import dashboard_app
from allot.reports.sources import Source, SourceFlag
from runtime.health import listening, split_address
from runtime.service import until_signalled
from runtime.settings import Settings
from schemas.text import to_json


@with_settings
def dashboard(
    settings: Settings,
    recording: Annotated[
        Path | None, typer.Argument(help="A file of `allot record`, to show instead.")
    ] = None,
    address: Annotated[str, typer.Option(help="host:port. The page has no login.")] = "127.0.0.1:8787",
    source: SourceFlag = Source.AUTO,
    json: JsonFlag = False,
) -> None:
    """Serve a read-only page of the cluster, live or from a recording."""
    feed = RecordedFeed(recording) if recording else LiveFeed(settings, source)
    asyncio.run(until_signalled(_serve(feed, settings, address, json=json)))


async def _serve(feed: Feed, settings: Settings, address: str, *, json: bool) -> None:
    async with listening(dashboard_app(feed, settings, split_address(address)[0]), address) as actual:
        url = f"http://{actual}/"
        print(to_json({"url": url}) if json else f"The dashboard is at {url}  Ctrl-C stops it.", flush=True)
        await feed.run()
