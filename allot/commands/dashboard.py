"""`allot dashboard`."""

import asyncio
from contextlib import AsyncExitStack, nullcontext
from pathlib import Path
from typing import Annotated

import typer

from allot.commands.options import JsonFlag, Stated, with_stated
from allot.dashboard.feeds import Feed, LiveFeed, RecordedFeed
from allot.dashboard.server import dashboard_app
from allot.reports.sources import Source, SourceFlag
from runtime.health import Health, listening, probe_routes, split_address
from runtime.service import until_signalled
from runtime.settings import Settings
from schemas.text import to_json


@with_stated
def dashboard(
    stated: Stated,
    recording: Annotated[
        Path | None, typer.Argument(help="A file of `allot record`, to show instead.")
    ] = None,
    address: Annotated[str, typer.Option(help="host:port. The page has no login.")] = "127.0.0.1:8787",
    source: SourceFlag = Source.AUTO,
    probes: Annotated[bool, typer.Option(help="Also serve /healthz and /readyz at http_address.")] = False,
    json: JsonFlag = False,
) -> None:
    """Serve a read-only page of the cluster, live or from a recording."""
    with nullcontext(stated.alone) if recording else stated.over_release(source.store) as settings:
        feed = RecordedFeed(recording) if recording else LiveFeed(settings, source)
        asyncio.run(until_signalled(_serve(feed, settings, address, probes=probes, json=json)))


async def _serve(feed: Feed, settings: Settings, address: str, *, probes: bool, json: bool) -> None:
    async with AsyncExitStack() as stack:
        app = dashboard_app(feed, settings, split_address(address)[0])
        url = f"http://{await stack.enter_async_context(listening(app, address))}/"
        if probes:  # It is always ready: the page is most wanted when it has an outage to tell of.
            await stack.enter_async_context(listening(probe_routes(Health()), settings.http_address))
        print(to_json({"url": url}) if json else f"The dashboard is at {url}  Ctrl-C stops it.", flush=True)
        await feed.run()
