"""A real ledger that no watcher feeds, and worker processes for it."""

import asyncio
import multiprocessing
import signal
import tempfile
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable
from concurrent.futures import ProcessPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from redis.asyncio import Redis

from allot.sandbox.install import find_programs
from allot.sandbox.processes import Child, accepts_connections, free_port
from runtime.event_loop import run_loop
from runtime.service import relax_collector
from scheduler.commits import update_for
from scheduler.intake import deliver
from scheduler.ledger.redis import RedisLedger
from schemas.events import Gone
from schemas.fact import Fact
from schemas.ledger import Delivery, Listed
from schemas.policy import Policy
from schemas.vendors import vendors_of

POLICY = Policy()

_T = TypeVar("_T")


@asynccontextmanager
async def running_redis() -> AsyncIterator[int]:
    """Give the port."""
    program, port = (await find_programs("redis-server"))["redis-server"], free_port()
    with tempfile.TemporaryDirectory(prefix="allot-bench-") as folder:
        command = [program, "--bind", "127.0.0.1", "--port", port, "--save", ""]
        server = Child("redis-server", command, Path(folder), partial(accepts_connections, port))
        server.start()
        try:
            await server.ready()
            yield port
        finally:
            await server.stop(signal.SIGKILL)


def client(port: int) -> Redis:
    return Redis(host="127.0.0.1", port=port, protocol=2)


async def ready_ledger(redis: Redis, listed: Iterable[Fact] = ()) -> RedisLedger:
    """Open the ledger. If it is new, these facts are its first list."""
    ledger = RedisLedger(redis)
    await ledger.open()
    await ledger.adopt("bench", ["none"], 0)
    await feed(ledger, listed)
    await ledger.apply(Delivery(lists=(Listed(kind="none", version="0", sequence=0),)))
    return ledger


async def feed(ledger: RedisLedger, changes: Iterable[Fact | Gone]) -> None:
    vendors = vendors_of(POLICY)
    await deliver(ledger, (update_for(change, POLICY, vendors) for change in changes), Delivery())


async def in_processes(count: int, job: Callable[[], Coroutine[Any, Any, _T]]) -> list[_T]:
    with ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        return await asyncio.gather(*(asyncio.wrap_future(pool.submit(_run, job)) for _ in range(count)))


def _run(job: Callable[[], Coroutine[Any, Any, _T]]) -> _T:
    relax_collector()
    return run_loop(job())
