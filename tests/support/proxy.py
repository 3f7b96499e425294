"""A loopback proxy in front of the sandbox's API server, through which a test makes it fail or stall."""

import asyncio
import ssl
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass

import aiohttp
from aiohttp import web

from runtime.health import listening


@dataclass
class Call:
    method: str
    path: str
    query: dict
    body: bytes
    token: str
    _request: web.Request
    _proxy: "Proxy"

    @property
    def is_watch(self):
        return "watch" in self.query

    async def forward(self):
        """Pass the call on, and return the server's answer. A rule may return another instead."""
        return await self._proxy.forward(self._request, self)


def failure(status, message="made to fail", retry_after=None):
    headers = {"Retry-After": str(retry_after)} if retry_after is not None else None
    body = {"kind": "Status", "code": status, "message": message}
    return web.json_response(body, status=status, headers=headers)


class Proxy:
    """A rule is a coroutine function of a `Call`. It returns a response, or None to let the call go on."""

    def __init__(self, servers, session):
        self.rules, self.calls, self.url = [], [], ""
        self.rewrite = None  # A function of the bytes of each answer, and of each line of a new watch.
        self._servers, self._session, self._watches = servers, session, set()
        self._context = ssl.create_default_context(cafile=servers.certificate)

    def kubeconfig(self, name="proxied", **user):
        return self._servers.write_kubeconfig(name, user or {"token": self._servers.token}, self.url)

    @contextmanager
    def rule(self, rule):
        self.rules.append(rule)
        try:
            yield
        finally:
            self.rules.remove(rule)

    def cut_watches(self):
        for upstream in self._watches:
            upstream.close()

    async def handle(self, request):
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        body = await request.read()
        call = Call(request.method, request.path, dict(request.query), body, token, request, self)
        self.calls.append(call)
        del self.calls[:-10_000]
        for rule in list(self.rules):
            if (response := await rule(call)) is not None:
                return response
        return await call.forward()

    async def forward(self, request, call):
        headers = {
            name: request.headers[name] for name in ("Accept", "Content-Type") if name in request.headers
        }
        try:
            async with self._session.request(
                call.method,
                self._servers.api_url + call.path,
                params=call.query,
                data=call.body or None,
                headers=headers | {"Authorization": f"Bearer {call.token}"},
                ssl=self._context,
            ) as upstream:
                if call.is_watch and upstream.ok:
                    return await self._stream(request, upstream)
                body = (self.rewrite or bytes)(await upstream.read())
                return web.Response(status=upstream.status, body=body, content_type=upstream.content_type)
        except (aiohttp.ClientError, OSError) as error:
            return failure(503, f"the API server is away: {error}")

    async def _stream(self, request, upstream):
        response = web.StreamResponse()
        self._watches.add(upstream)
        with suppress(aiohttp.ClientError, OSError):
            await response.prepare(request)
            async for chunk in upstream.content if self.rewrite else upstream.content.iter_any():
                await response.write((self.rewrite or bytes)(chunk))
        self._watches.discard(upstream)
        return response


@asynccontextmanager
async def running_proxy(servers):
    connector, timeout = aiohttp.TCPConnector(limit=0), aiohttp.ClientTimeout(total=None)
    async with aiohttp.ClientSession(connector=connector, timeout=timeout) as session:
        proxy, app = Proxy(servers, session), web.Application(client_max_size=2**23)
        app.router.add_route("*", "/{path:.*}", proxy.handle)
        async with listening(app, "127.0.0.1:0") as address:
            proxy.url = f"http://{address}"
            try:
                yield proxy
            finally:
                proxy.cut_watches()


class Gate:
    """A rule that holds the matching calls back until it is opened."""

    def __init__(self, matches):
        self._matches, self.reached, self._open = matches, asyncio.Event(), asyncio.Event()

    def open(self):
        self._open.set()

    async def __call__(self, call):
        if self._matches(call):
            self.reached.set()
            await self._open.wait()
