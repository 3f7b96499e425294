"""Runs roles as a process: logs, probes, and a drain on SIGTERM."""

import asyncio
import gc
import logging
import os
import secrets
import signal
import socket
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

import uvloop

from runtime.health import Health, listening, probe_routes
from runtime.logs import configure_logs
from runtime.settings import Settings

DRAIN_SECONDS = 10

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
    try:
        async with asyncio.TaskGroup() as group:
            for job in jobs:
                group.create_task(job)
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None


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
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, lambda: task.cancelling() or task.cancel())
    with suppress(asyncio.CancelledError):
        return await task
    return None


def relax_collector() -> None:
    """A view is millions of small objects without cycles, which the default thresholds rescan constantly."""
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
    uvloop.run(until_signalled(serve()))
    log.info("stopped")
