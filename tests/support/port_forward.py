"""Stands in for a kubelet's port-forward endpoint, after k8s.io/kubelet's portforward/websocket.go."""

import asyncio
import ssl
from contextlib import asynccontextmanager

from aiohttp import web

from allot.sandbox.processes import free_port
from allot.sandbox.servers import write_certificate


@asynccontextmanager
async def forwarding_kubelet(folder, ports):
    """Give its port. `ports` has, for each port of a pod, the one on loopback that stands for it."""

    async def forward(request):
        port = request.query["port"]
        socket = web.WebSocketResponse(protocols=["v4.channel.k8s.io"])
        await socket.prepare(request)
        for channel in (b"\0", b"\1"):
            await socket.send_bytes(channel + int(port).to_bytes(2, "little"))
        reader, writer = await asyncio.open_connection("127.0.0.1", ports[port])

        async def answer():
            while chunk := await reader.read(32768):
                await socket.send_bytes(b"\0" + chunk)
            await socket.close()

        answering = asyncio.create_task(answer())
        async for message in socket:
            if message.data[0] == 0:
                writer.write(message.data[1:])
        answering.cancel()
        writer.close()
        return socket

    app, port = web.Application(), free_port()
    app.router.add_get("/portForward/{namespace}/{pod}", forward)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*write_certificate(folder, "kubelet"))
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port, ssl_context=context).start()
    try:
        yield port
    finally:
        await runner.cleanup()
