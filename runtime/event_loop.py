"""The event loop of a process: uvloop, with two faults around cancellation corrected."""

import asyncio
import ssl
import sys
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

import uvloop

_T = TypeVar("_T")


class _Loop(uvloop.Loop):
    async def create_connection(  # type: ignore[override]
        self,
        protocol_factory: Callable[[], asyncio.Protocol],
        host: Any = None,
        port: Any = None,
        **options: Any,
    ) -> tuple[asyncio.BaseTransport, asyncio.Protocol]:
        """Connect first, and only then begin TLS.

        uvloop does both at once. Cancelled just after it has begun the handshake, it closes the socket
        without telling its TLS layer, which goes on to write there. `start_tls` closes both.
        """
        connect: Callable[..., Awaitable[tuple[asyncio.Transport, asyncio.Protocol]]]
        connect = super().create_connection  # type: ignore[assignment]
        if not isinstance(options.get("ssl"), ssl.SSLContext):
            return await connect(protocol_factory, host, port, **options)
        context = options.pop("ssl")
        tls = {name: options.pop(name, None) for name in ("ssl_handshake_timeout", "ssl_shutdown_timeout")}
        tls["server_hostname"] = options.pop("server_hostname", None) or host
        plain, _ = await connect(asyncio.Protocol, host, port, **options)
        try:
            protocol = protocol_factory()
            encrypted = await self.start_tls(plain, protocol, context, **tls)
        except BaseException:
            plain.close()
            raise
        protocol.connection_made(encrypted)
        return encrypted, protocol


async def _wait_for(awaitable: Awaitable[_T], timeout: float | None) -> _T:  # noqa: ASYNC109
    async with asyncio.timeout(timeout):
        return await awaitable


def patch_wait_for() -> None:
    """Python 3.11's `wait_for` loses a cancellation that comes with the result. NATS and Redis call it."""
    if sys.version_info < (3, 12):
        asyncio.wait_for = _wait_for  # type: ignore[assignment]


def run_loop(job: Coroutine[Any, Any, _T]) -> _T:
    """Use this in place of `uvloop.run`."""
    patch_wait_for()
    with asyncio.Runner(loop_factory=_Loop) as runner:
        return runner.run(job)
