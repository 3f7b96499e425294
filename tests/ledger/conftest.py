from functools import partial

import pytest
from redis.asyncio import Redis

from allot.sandbox.install import find_programs
from allot.sandbox.processes import Child, accepts_connections, free_port


@pytest.fixture(scope="session")
async def _own_redis(tmp_path_factory):
    """A Redis that no role is connected to."""
    program, port = (await find_programs("redis-server"))["redis-server"], free_port()
    command = [
        program,
        "--bind",
        "127.0.0.1",
        "--port",
        port,
        "--save",
        "",
        "--enable-debug-command",
        "local",
    ]
    server = Child("redis", command, tmp_path_factory.mktemp("redis"), partial(accepts_connections, port))
    server.start()
    await server.ready()
    async with Redis(host="127.0.0.1", port=port, protocol=2) as client:
        yield client
    await server.stop()


@pytest.fixture
async def redis(_own_redis):
    await _own_redis.flushall()
    return _own_redis
