"""Limits the calls that are under way at once, without letting stalled ones hold up the rest."""

import asyncio


class Turns:
    def __init__(self, at_once: int, longest_seconds: float) -> None:
        self._free, self._longest_seconds = asyncio.Semaphore(at_once), longest_seconds

    async def take(self) -> "_Turn":
        """Wait for a turn, which ends with its `with` block or with its time."""
        await self._free.acquire()
        return _Turn(self._free, self._longest_seconds)


class _Turn:
    def __init__(self, free: asyncio.Semaphore, seconds: float) -> None:
        self._free: asyncio.Semaphore | None = free
        self._timer = asyncio.get_running_loop().call_later(seconds, self._end)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        self._timer.cancel()
        self._end()

    def _end(self) -> None:
        if self._free:
            self._free.release()
            self._free = None
