"""Chooses the one active watcher, by a Lease. It saves work; safety never depends on it."""

import asyncio
import time
from contextlib import suppress

from runtime.epochs import leases_path, write_lease
from runtime.kube import ApiError, Kube, home_namespace
from runtime.service import Process, wait_for_event
from schemas.fact import Json
from schemas.text import write_time

_NAME = "allot-watcher"
_PART = "Kubernetes"


class LeaseLostError(Exception):
    pass


class Election:
    def __init__(self, kube: Kube, process: Process) -> None:
        self._kube, self._health, self._me = kube, process.health, process.name
        self._namespace, self._seconds = home_namespace(process.settings), process.settings.lease_seconds
        self._interval = min(2, self._seconds / 5)
        self._lease: Json | None = None
        self._changed_at = 0.0  # By this machine's clock, since the holder's may differ.

    async def acquire(self, nudged: asyncio.Event) -> None:
        while not await self._try():
            await wait_for_event(nudged, min(1, self._interval))

    async def keep(self) -> None:
        """Renew the Lease, and raise LeaseLostError well before a standby could take it."""
        renewed_at = time.monotonic()
        while time.monotonic() - renewed_at < self._seconds * 2 / 3 and self._holder() == self._me:
            await asyncio.sleep(self._interval)
            started = time.monotonic()
            if await self._try():
                renewed_at = started
        raise LeaseLostError

    async def release(self) -> None:
        if self._holder() == self._me:
            with suppress(ApiError, TimeoutError):
                async with asyncio.timeout(2):
                    await self._read()
                    if self._holder() == self._me:
                        await self._write({"holderIdentity": ""})

    async def _try(self) -> bool:
        try:
            async with asyncio.timeout(max(2, self._seconds / 3)):
                won = await self._take()
        except (ApiError, TimeoutError) as error:
            self._health.down(_PART, error)
            return False
        self._health.up(_PART)
        return won

    async def _take(self) -> bool:
        await self._read()
        spec, now = self._spec(), write_time(time.time(), micro=True)
        renewal: Json = {"holderIdentity": self._me, "leaseDurationSeconds": self._seconds, "renewTime": now}
        if self._holder() == self._me:
            return await self._write(renewal)
        if self._holder() and time.monotonic() - self._changed_at < spec.get("leaseDurationSeconds", 0):
            return False
        return await self._write(
            renewal | {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", 0) + 1}
        )

    async def _read(self) -> None:
        before = self._spec()
        self._lease = await self._kube.find(f"{leases_path(self._namespace)}/{_NAME}")
        if self._spec() != before:
            self._changed_at = time.monotonic()

    async def _write(self, fields: Json) -> bool:
        written = await write_lease(self._kube, self._namespace, _NAME, self._lease, self._spec() | fields)
        self._lease = written or self._lease
        return written is not None

    def _spec(self) -> Json:
        return (self._lease or {}).get("spec") or {}

    def _holder(self) -> str:
        return str(self._spec().get("holderIdentity", ""))
