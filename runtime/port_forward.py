"""A port on loopback whose connections arrive in a pod, through the API server."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

import aiohttp

from runtime.kube import ApiError, Kube

_PROTOCOL = "v4.channel.k8s.io"  # Each message begins with the number of its channel.
_DATA, _ERRORS = b"\0", b"\1"
_CHUNK_BYTES = 2**16


@asynccontextmanager
async def forwarded_port(
    kube: Kube, find_pod: Callable[[], Awaitable[str]], port: int, complain: Callable[[ApiError], None]
) -> AsyncIterator[int]:
    """Give the local port. `find_pod` gives the pod's path for each connection, as pods get replaced."""
    connections: set[asyncio.Task[None]] = set()

    async def connect() -> aiohttp.ClientWebSocketResponse:
        return await kube.websocket(f"{await find_pod()}/portforward?ports={port}", _PROTOCOL)

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            async with await connect() as socket:
                sending = asyncio.create_task(_send(reader, socket))
                try:
                    await _receive(socket, writer)
                finally:
                    sending.cancel()
        except ApiError as error:
            complain(error)
        except ConnectionError:
            pass  # The client has left.
        finally:
            writer.close()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.create_task(serve(reader, writer))
        connections.add(task)
        task.add_done_callback(connections.discard)

    await (await connect()).close()  # So that a missing right is raised here.
    server = await asyncio.start_server(accept, "127.0.0.1", 0)
    try:
        yield server.sockets[0].getsockname()[1]
    finally:
        server.close()
        for task in connections:
            task.cancel()
        await asyncio.gather(*connections, return_exceptions=True)


async def _send(reader: asyncio.StreamReader, socket: aiohttp.ClientWebSocketResponse) -> None:
    with suppress(ConnectionError):
        while chunk := await reader.read(_CHUNK_BYTES):
            await socket.send_bytes(_DATA + chunk)
    await socket.close()


async def _receive(socket: aiohttp.ClientWebSocketResponse, writer: asyncio.StreamWriter) -> None:
    opened = set()
    async for message in socket:
        if message.type is not aiohttp.WSMsgType.BINARY:
            return
        channel, content = message.data[:1], message.data[1:]
        if channel not in opened:
            opened.add(channel)  # A channel's first message only names the port.
        elif channel == _ERRORS:
            raise ApiError(0, content.decode(errors="replace"))
        else:
            writer.write(content)
            await writer.drain()
