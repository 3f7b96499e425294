import asyncio
import gc
import socket
import ssl
import subprocess
import sys
import threading
from contextlib import suppress

import aiohttp
import pytest

from allot.sandbox.certificates import write_certificate
from runtime.event_loop import run_loop


class Server:
    """Answers between two steps of the client's loop, as a real one does to a busy client."""

    def __init__(self, folder):
        self.certificate, key = write_certificate(folder, "server")
        self._context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._context.load_cert_chain(self.certificate, key)
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        self._connections = []

    def answer_hello(self):
        """Answer each client whose handshake has begun."""
        self.listener.setblocking(False)
        with suppress(BlockingIOError):
            plain, _ = self.listener.accept()
            plain.setblocking(False)
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._connections.append(self._context.wrap_socket(plain, True, do_handshake_on_connect=False))
        for connection in self._connections:
            with suppress(OSError):
                connection.do_handshake()

    def close(self):
        for each in (self.listener, *self._connections):
            each.close()


@pytest.fixture
def server(tmp_path):
    running = Server(tmp_path)
    yield running
    running.close()


async def by_streams(port, context):
    # A socket that is already connected, as aiohttp passes one, makes the order of the steps certain.
    connected = socket.create_connection(("127.0.0.1", port))
    _, writer = await asyncio.open_connection(sock=connected, ssl=context, server_hostname="127.0.0.1")
    try:
        await asyncio.Event().wait()
    finally:
        writer.transport.abort()


async def by_aiohttp(port, context):
    async with aiohttp.ClientSession() as session:
        await session.get(f"https://127.0.0.1:{port}", ssl=context)


def errors_logged_by(job):
    errors = []

    async def observed():
        asyncio.get_running_loop().set_exception_handler(lambda _, report: errors.append(report))
        await job
        gc.collect()  # A future reports an error that nobody has read when it is collected.
        errors.append("finished")

    # In a thread, since the tests' own loop belongs to this one.
    thread = threading.Thread(target=run_loop, args=[observed()])
    thread.start()
    thread.join()
    assert errors.pop() == "finished"
    return errors


def test_a_tls_connection_can_be_cancelled_at_every_step(server):
    context = ssl.create_default_context(cafile=server.certificate)

    async def cancel_after(steps):
        client = asyncio.create_task(by_streams(server.port, context))
        for _ in range(steps):
            await asyncio.sleep(0)
            server.answer_hello()
        client.cancel()
        with suppress(asyncio.CancelledError):
            await client

    async def every_step():
        for steps in range(1, 20):
            await cancel_after(steps)

    assert errors_logged_by(every_step()) == []


@pytest.mark.parametrize("connect", [by_streams, by_aiohttp])
def test_an_unknown_authority_is_still_refused(server, connect):
    async def refused():
        client = asyncio.create_task(connect(server.port, ssl.create_default_context()))
        while not client.done():
            await asyncio.sleep(0)
            server.answer_hello()
        assert "CERTIFICATE_VERIFY_FAILED" in str(client.exception())

    assert errors_logged_by(refused()) == []


def test_wait_for_is_patched_by_running_a_role_and_not_by_an_import():
    code = """
import asyncio
original = asyncio.wait_for
import allot.cli, binders.role, scheduler.role, watchers.role
from runtime.service import run_roles
from runtime.settings import Settings
assert asyncio.wait_for is original

async def role(process):
    reply = asyncio.Future()
    caller = asyncio.create_task(asyncio.wait_for(reply, 5))
    await asyncio.sleep(0)
    reply.set_result("pong")
    caller.cancel()
    await asyncio.wait([caller])
    print(caller.cancelled())

run_roles(Settings(), role)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "True\n"
