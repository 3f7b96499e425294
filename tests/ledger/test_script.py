"""Scripts are called on the client's connections, but not through its commands."""

import asyncio

import pytest
from redis.exceptions import ResponseError

from scheduler.ledger.script import Script

ECHO = "if ARGV[1] == 'fail' then error('failed') end return KEYS[1] .. ARGV[1]"


async def test_a_script_that_redis_has_forgotten_is_loaded_again(redis):
    echo = Script(redis, ECHO, ["é"])
    assert await echo(b"a\r\n") == "éa\r\n".encode()

    await redis.script_flush()

    assert await echo(b"") == "é".encode()


async def test_no_call_gets_the_reply_of_one_that_failed_or_was_cancelled(redis):
    echo = Script(redis, ECHO, ["k"])
    with pytest.raises(ResponseError, match="failed"):
        await echo(b"fail")

    for turns in range(12):
        cancelled = asyncio.create_task(echo(b"x" * 100_000))
        for _ in range(turns):
            await asyncio.sleep(0)
        cancelled.cancel()
        await asyncio.wait([cancelled])

        assert await echo(b"%d" % turns) == b"k%d" % turns
