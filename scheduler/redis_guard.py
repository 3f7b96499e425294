"""Checks a worker's Redis, and gets a full one working again."""

import asyncio
import logging
import math
import time
from contextlib import suppress

from prometheus_client import Gauge
from redis.asyncio import Redis

from runtime.health import Health
from scheduler.ledger import LedgerLostError, LedgerTakenError
from scheduler.ledger.connection import REDIS_ERRORS
from scheduler.ledger.redis import RedisLedger
from scheduler.ledger.server import RedisServer
from schemas.errors import InputError

_ROOM = "room in Redis"
_CHECK_SECONDS = 5
_FIRST_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 30  # Between two rebuilds, each of which lists the whole cluster.
_MENDED_SECONDS = 120  # A Redis that is full again sooner was not mended by the rebuild.

USED = Gauge("allot_redis_used_bytes", "The memory that Redis uses.")
LIMIT = Gauge("allot_redis_max_bytes", "Redis's maxmemory, or 0 if it has none.")
EVICTS = Gauge("allot_redis_evicts", "1 if Redis's maxmemory-policy lets it drop the ledger's keys.")
FULL = Gauge("allot_redis_full", "1 while this worker waits for room in Redis.")
log = logging.getLogger(__name__)


class RedisGuard:
    def __init__(self, redis: Redis, health: Health) -> None:
        self._redis, self._health = redis, health
        self._server = RedisServer()
        self._pause = _FIRST_PAUSE_SECONDS
        self._full_at = self._evicted_at = -math.inf

    async def check(self) -> None:
        """Refuse a Redis that is too old. A policy that evicts is safe, so it only draws a warning."""
        before, server = self._server, await RedisServer.read(self._redis)
        self._server = server
        if complaint := server.version_complaint():
            raise InputError(complaint)
        if server.policy_complaint() not in ("", before.policy_complaint()):
            log.warning("%s", server.policy_complaint())
        if before.redis_version and server.evicted_keys > before.evicted_keys:
            self._evicted_at = time.monotonic()
        USED.set(server.used_memory)
        LIMIT.set(server.maxmemory)
        EVICTS.set(1 if server.evicts_ledger else 0)

    async def check_forever(self) -> None:
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            with suppress(*REDIS_ERRORS):
                await self.check()

    async def is_evicting(self) -> bool:
        """Say whether Redis has just made room by dropping keys, which is how some policies show it full."""
        with suppress(*REDIS_ERRORS):
            await self.check()
        return self._server.evicts_ledger and time.monotonic() - self._evicted_at < _CHECK_SECONDS

    async def make_room(self, ledger: RedisLedger) -> None:
        """End a life that fills Redis even without its journal. The next holds nothing of deleted objects."""
        FULL.set(1)
        with suppress(*REDIS_ERRORS):
            await self.check()
        if time.monotonic() - self._full_at > _MENDED_SECONDS:
            self._pause = _FIRST_PAUSE_SECONDS
            log.warning("rebuilding the ledger: Redis is full, at %s", self._server.usage)
        else:
            self._health.down(
                _ROOM,
                f"the cluster's state does not fit, at {self._server.usage}, so no pod is placed. "
                "Raise maxmemory, or remove what else is stored there",
            )
        self._full_at = time.monotonic()
        await self._wait_out_pause()
        with suppress(LedgerLostError, LedgerTakenError, *REDIS_ERRORS):
            await ledger.open(ending=ledger.life)

    async def _wait_out_pause(self) -> None:
        """A change of maxmemory, which is the cure, ends it."""
        end, limit = time.monotonic() + self._pause, self._server.maxmemory
        self._pause = min(self._pause * 2, _LONGEST_PAUSE_SECONDS)
        while time.monotonic() < end and self._server.maxmemory == limit:
            await asyncio.sleep(_FIRST_PAUSE_SECONDS)
            with suppress(*REDIS_ERRORS):
                await self.check()

    def note_room(self) -> None:
        """Call it when the ledger holds the whole cluster."""
        FULL.set(0)
        self._health.up(_ROOM)
