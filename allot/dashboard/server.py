"""The page's routes. All of them only read."""

import math
from importlib.resources import files

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from allot.dashboard.content import page_content
from allot.dashboard.feeds import Feed
from allot.reports.why import explain_in
from runtime.settings import Settings
from schemas.errors import InputError

_FILES = {
    "/": ("index.html", "text/html"),
    "/style.css": ("style.css", "text/css"),
    **{f"/{name}.js": (f"{name}.js", "text/javascript") for name in ("main", "dom", "map", "panels")},
}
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
        return _json(page_content(frame) | {"version": frame.version})

    async def why(request: web.Request) -> web.Response:
        frame = await feed.frame(_moment(request))
        return _json(explain_in(frame.picture, request.query.get("pod", ""), settings, frame.at))

    app = web.Application(middlewares=[guard])
    app.add_routes(
        [web.get("/api/state", state), web.get("/api/why", why), *(web.get(p, _file) for p in _FILES)]
    )
    return app


async def _file(request: web.Request) -> web.Response:
    name, kind = _FILES[request.path]
    return web.Response(text=(files(__package__) / "page" / name).read_text("utf-8"), content_type=kind)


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
