"""The dashboard's server in this process, on a `World` or a recording."""

from contextlib import asynccontextmanager

from allot.dashboard.feeds import Frame
from allot.dashboard.server import dashboard_app
from allot.reports.sources import Picture
from runtime.health import listening
from runtime.settings import Settings
from schemas.ledger import Freshness


class WorldFeed:
    def __init__(self, world):
        self._world = world

    async def frame(self, at):
        view, now = self._world.view, self._world.now
        return Frame(
            picture=Picture(view, freshness=Freshness(current_at=now)), at=now, version=str(view.position)
        )


@asynccontextmanager
async def serving(feed):
    async with listening(dashboard_app(feed, Settings(), "127.0.0.1"), "127.0.0.1:0") as address:
        yield f"http://{address}/"


def showing(world):
    return serving(WorldFeed(world))
