"""Tells when a custom resource may have appeared, by one request for all the kinds that are absent."""

import asyncio
import time

from runtime.kube import Kube

_POLL_SECONDS = 3


class Discovery:
    def __init__(self, kube: Kube) -> None:
        self._kube, self._turn = kube, asyncio.Lock()
        self._served: set[str] = set()
        self._stale_at = 0.0

    async def serves(self, collection: str) -> bool:
        """Say whether the API group and version of a collection's path are served."""
        async with self._turn:
            if time.monotonic() >= self._stale_at:
                groups = (await self._kube.get("/apis"))["groups"]
                self._served = {
                    f"/apis/{each['groupVersion']}" for group in groups for each in group["versions"]
                }
                self._stale_at = time.monotonic() + _POLL_SECONDS / 2
        return collection.rpartition("/")[0] in self._served

    async def until_served(self, collection: str) -> None:
        while True:
            # All wake at the same moments, and so share the request.
            await asyncio.sleep(_POLL_SECONDS - time.monotonic() % _POLL_SECONDS)
            if await self.serves(collection):
                return
