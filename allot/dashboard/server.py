"""The page's routes. All of them only read."""

import math
from importlib.resources import files

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from allot.dashboard.content import page_content, page_status
from allot.dashboard.details import page_details
from allot.dashboard.events import events_around
from allot.dashboard.feeds import Feed, RecordedFeed
from allot.recording.times import Direction, read_moment, show_moment
from allot.reports.why import explain_in
from runtime.settings import Settings
from schemas.errors import InputError

_PAGE = files(__package__) / "page"
_TYPES = {"css": "text/css", "html": "text/html", "js": "text/javascript"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
_LOOPBACK = ("127.0.0.1", "localhost", "::1")


def dashboard_app(feed: Feed, settings: Settings, host: str) -> web.Application:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        # Any site can point a name of its own at loopback, and read the page through a browser.
        if host in _LOOPBACK and request.url.host not in _LOOPBACK:
            raise web.HTTPForbidden(text="Open this page by the name localhost.\n")
        try:
            response = await handler(request)
        except InputError as error:
            response = _json({"error": str(error)}, status=409)
        response.headers.update(_HEADERS)
        return response

    async def state(request: web.Request) -> web.Response:
        frame = await feed.frame(_moment(request))
        if request.query.get("since") == frame.version:
            return web.Response(status=204)
        return _json(page_content(frame))

    async def status(request: web.Request) -> web.Response:
        return _json(page_status(await feed.frame(_moment(request))))

    async def details(request: web.Request) -> web.Response:
        frame = await feed.frame(_moment(request))
        search, pod = request.query.get("search", ""), request.query.get("pod", "")
        return _json(page_details(frame, settings, search, pod))

    async def why(request: web.Request) -> web.Response:
        frame = await feed.frame(_moment(request))
        return _json(explain_in(frame.picture, request.query.get("pod", ""), settings, frame.at))

    app = web.Application(middlewares=[guard])
    handlers = [state, status, details, why, *(_timeline(feed) if isinstance(feed, RecordedFeed) else ())]
    app.add_routes(web.get(f"/api/{handler.__name__}", handler) for handler in handlers)
    app.add_routes(web.get(path, _file) for path in ("/", *(f"/{file.name}" for file in _PAGE.iterdir())))
    return app


def _timeline(feed: RecordedFeed) -> list[Handler]:
    async def events(request: web.Request) -> web.Response:
        kind, search = request.query.get("kind", ""), request.query.get("search", "").lower()
        wanted = [
            each for each in await feed.events() if kind in ("", each.kind) and search in each.text.lower()
        ]
        at = feed.span.nearest(_moment(request))
        return _json(events_around(wanted, at, feed.span.end - feed.span.start))

    async def moment(request: web.Request) -> web.Response:
        typed = read_moment(request.query.get("text", ""), "The time", feed.span.start, Direction.FORWARDS)
        if not feed.span.start - 1 <= typed <= feed.span.end + 1:  # Either may be typed without its fraction.
            raise InputError(
                f"The recording runs from {show_moment(feed.span.start)} to {show_moment(feed.span.end)}. "
                "Give a time between them"
            )
        return _json({"at": feed.span.nearest(typed)})

    return [events, moment]


async def _file(request: web.Request) -> web.Response:
    name = request.path.removeprefix("/") or "index.html"
    return web.Response(text=(_PAGE / name).read_text("utf-8"), content_type=_TYPES[name.rpartition(".")[2]])


def _moment(request: web.Request) -> float | None:
    try:
        at = float(request.query["at"]) if "at" in request.query else None
    except ValueError:
        at = math.nan
    if at is not None and not math.isfinite(at):
        raise web.HTTPBadRequest(text="at must be a time in Unix seconds.\n")
    return at


def _json(content: object, status: int = 200) -> web.Response:
    return web.Response(body=msgspec.json.encode(content), status=status, content_type="application/json")
