"""Reads that are known to have started after they were asked for."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

_T = TypeVar("_T")


class SharedRead(Generic[_T]):
    """Those who ask while a read is under way share the next one."""

    def __init__(self, read: Callable[[], Awaitable[_T]]) -> None:
        self._read, self._turn = read, asyncio.Lock()
        self._started = self._answered_by = 0
        self._answer: _T

    async def fresh(self) -> _T:
        earlier = self._started
        async with self._turn:
            if self._answered_by <= earlier:
                self._started += 1
                self._answer = await self._read()
                self._answered_by = self._started
            return self._answer
