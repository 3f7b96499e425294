"""What keeps a process from being ready, and the HTTP routes that tell."""

import asyncio
import logging
import random
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from runtime.exposition import EXPORTERS
from runtime.logs import redact
from schemas.errors import InputError
from schemas.text import quoted

log = logging.getLogger(__name__)


class Health:
    def __init__(self) -> None:
        self.problems: dict[str, str] = {}
        self._logged: set[str] = set()

    def starting(self, part: str) -> None:
        self.problems[part] = "starting"

    def down(self, part: str, problem: object) -> None:
        """Note an outage. It is logged once, however many retries it lasts."""
        self.problems[part] = redact(str(problem) or type(problem).__name__)
        if part not in self._logged:
            self._logged.add(part)
            log.warning("waiting for %s: %s", part, self.problems[part])

    def up(self, part: str) -> None:
        self.problems.pop(part, None)
        if part in self._logged:
            self._logged.remove(part)
            log.info("%s is available", part)


class Backoff:
    def __init__(self, first: float = 0.1, longest: float = 3) -> None:
        self._first, self._longest = first, longest
        self._next = first

    def reset(self) -> None:
        self._next = self._first

    async def wait(self, at_least: float = 0) -> None:
        await asyncio.sleep(max(at_least, self._next) * random.uniform(1, 1.25))
        self._next = min(self._next * 2, self._longest)


def split_address(address: str) -> tuple[str, int]:
    host, colon, port = address.rpartition(":")
    if not (colon and port.isascii() and port.isdigit() and int(port[:6]) < 2**16):
        raise InputError(f"{quoted(address)} is not an address. Write it as host:port, like 127.0.0.1:9395")
    return host.strip("[]") or "0.0.0.0", int(port)


@asynccontextmanager
async def listening(app: web.Application, address: str, **site_options: object) -> AsyncIterator[str]:
    """Serve an application, and give the host:port that it got."""
    host, port = split_address(address)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=5)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port, **site_options).start()  # type: ignore[arg-type]
        except OSError as error:
            raise InputError(
                f"cannot listen on {address}: {error.strerror}. Choose another address"
            ) from None
        yield f"{host}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


def probe_routes(health: Health) -> web.Application:
    async def healthz(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readyz(_: web.Request) -> web.Response:
        text = "".join(f"{part}: {problem}\n" for part, problem in health.problems.items())
        return web.Response(text=text or "ok\n", status=503 if text else 200)

    async def metrics(_: web.Request) -> web.Response:
        body = b"".join([generate_latest(), *[await export() for export in tuple(EXPORTERS)]])
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})

    app = web.Application()
    app.add_routes([web.get("/healthz", healthz), web.get("/readyz", readyz), web.get("/metrics", metrics)])
    return app
