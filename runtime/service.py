"""Runs roles as a process: logs, probes, and a drain on SIGTERM."""

import asyncio
import gc
import logging
import os
import secrets
import signal
import socket
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from runtime.event_loop import run_loop
from runtime.health import Health, listening, probe_routes
from runtime.logs import configure_logs
from runtime.settings import Settings

DRAIN_SECONDS = 10
_STOP_SECONDS = DRAIN_SECONDS + 3

log = logging.getLogger(__name__)
_T = TypeVar("_T")


def _process_name() -> str:
    return f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(2)}"


@dataclass(frozen=True)
class Process:
    settings: Settings
    health: Health = field(default_factory=Health)
    name: str = field(default_factory=_process_name)


# A role runs until it is cancelled, and drains in its `finally` blocks.
Role = Callable[[Process], Coroutine[Any, Any, None]]


async def together(*jobs: Coroutine[Any, Any, Any]) -> None:
    """Run jobs until all have ended. One that fails stops the rest, and its own error is raised."""
    # A TaskGroup forgets its own cancellation if a job fails at that moment, and our callers retry on errors.
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        for task in asyncio.as_completed(tasks):
            await task
    finally:
        await _stop(tasks)


async def _stop(tasks: list[asyncio.Task[Any]]) -> None:
    """Cancel tasks and wait for them, cancelling again any whose cancellation a library swallowed."""
    ended = asyncio.gather(*tasks, return_exceptions=True)
    interruption = None
    while not ended.done():
        for task in tasks:
            task.cancel()
        deadline = time.monotonic() + _STOP_SECONDS
        while not ended.done() and time.monotonic() < deadline:
            try:
                await asyncio.wait([ended], timeout=deadline - time.monotonic())
            except asyncio.CancelledError as error:
                interruption = error
        if not ended.done():
            log.warning("cancelling again: %s", [task for task in tasks if not task.done()])
    if interruption:
        raise interruption


async def uninterrupted(job: Coroutine[Any, Any, _T]) -> _T:
    """Let a job finish even if the caller is cancelled meanwhile."""
    task = asyncio.create_task(job)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        with suppress(Exception):
            await asyncio.wait_for(task, DRAIN_SECONDS)
        raise


async def wait_for_event(event: asyncio.Event, seconds: float) -> None:
    """Wait until the event is set or the time is up, and clear it."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    event.clear()


async def until_signalled(job: Coroutine[Any, Any, _T]) -> _T | None:
    """Run a job, and cancel it at the first SIGINT, SIGTERM or SIGHUP."""
    task = asyncio.create_task(job)

    def cancel_once() -> None:
        if not task.cancelling():
            task.cancel()

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, cancel_once)
    with suppress(asyncio.CancelledError):
        return await task
    return None


def relax_collector() -> None:
    """Collect garbage less often: a view is millions of objects without cycles, and each pass scans them."""
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)


def run_roles(settings: Settings, *roles: Role) -> None:
    async def serve() -> None:
        process = Process(settings)
        process.health.starting("process")
        async with listening(probe_routes(process.health), settings.http_address) as address:
            log.info("started", extra={"process_name": process.name, "http_address": address})
            asyncio.get_running_loop().call_later(0.01, process.health.up, "process")
            await together(*(role(process) for role in roles))

    configure_logs(settings.log_level)
    relax_collector()
    run_loop(until_signalled(serve()))
    log.info("stopped")
