"""Lets changes gather while there are many, since a message costs every role more than the facts in it."""

import asyncio
import math
import time

_BUSY_CHANGES_A_SECOND = 100
_GATHER_SECONDS = 0.1
_MEMORY_SECONDS = 0.5


class Pace:
    """The watches of all kinds share one, so that their changes go on at the same moment."""

    def __init__(self) -> None:
        self._rate = self._at = 0.0
        self._gathered: asyncio.Event | None = None

    def count(self, changes: int, now: float) -> None:
        self._rate, self._at = self._rate_at(now) + changes / _MEMORY_SECONDS, now

    def is_busy(self, now: float) -> bool:
        return self._rate_at(now) > _BUSY_CHANGES_A_SECOND

    async def gather(self) -> None:
        """Let a change that has just arrived wait for others, if many are coming."""
        if self._gathered is None or self._gathered.is_set():
            if not self.is_busy(time.monotonic()):
                return
            self._gathered = asyncio.Event()
            asyncio.get_running_loop().call_later(_GATHER_SECONDS, self._gathered.set)
        await self._gathered.wait()

    def _rate_at(self, now: float) -> float:
        """It is a moving average of the changes a second."""
        return self._rate * math.exp((self._at - now) / _MEMORY_SECONDS)
