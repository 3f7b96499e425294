"""A job that outlives its cancellation leaves a watcher or a worker hung, with nothing in its log."""

import asyncio
from contextlib import suppress

import pytest

from runtime import service
from runtime.service import together


async def fail():
    raise ValueError


async def test_a_cancellation_that_comes_with_a_reply_is_not_lost():
    reply = asyncio.Future()
    caller = asyncio.create_task(asyncio.wait_for(reply, 5))
    await asyncio.sleep(0)

    reply.set_result("pong")
    caller.cancel()

    with pytest.raises(asyncio.CancelledError):
        await caller


async def test_a_cancellation_wins_over_an_error_that_the_caller_would_retry():
    stopping = asyncio.Event()

    async def slow_to_stop():
        try:
            await asyncio.Event().wait()
        finally:
            stopping.set()
            await asyncio.sleep(0.01)

    caller = asyncio.create_task(together(slow_to_stop(), fail()))
    await stopping.wait()

    caller.cancel()

    with pytest.raises(asyncio.CancelledError):
        await caller


async def test_a_job_that_swallows_its_cancellation_is_cancelled_again(monkeypatch):
    monkeypatch.setattr(service, "_STOP_SECONDS", 0.01)

    async def deaf():
        with suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        await asyncio.Event().wait()

    with pytest.raises(ValueError):
        await together(deaf(), fail())
