"""Reads that are known to have started after they were asked for."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

_GAP_SECONDS = 0.02  # Between the starts of two reads, so that a burst of orders needs few.
_T = TypeVar("_T")


class SharedRead(Generic[_T]):
    """Those who ask while a read is under way, or just after it, share the next one."""

    def __init__(self, read: Callable[[], Awaitable[_T]]) -> None:
        self._read, self._turn = read, asyncio.Lock()
        self._started = self._answered_by = 0
        self._started_at = -math.inf
        self._answer: _T

    async def fresh(self) -> _T:
        earlier = self._started
        async with self._turn:
            if self._answered_by <= earlier:
                # Even without a wait, this lets the other orders of one message ask first.
                await asyncio.sleep(max(0, self._started_at + _GAP_SECONDS - time.monotonic()))
                self._started_at = time.monotonic()
                self._started += 1
                self._answer = await self._read()
                self._answered_by = self._started
            return self._answer
