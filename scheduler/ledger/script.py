"""Calls Lua scripts. The client's own way doubles the cost of a small call, and often copies a large one."""

import asyncio
from collections.abc import Coroutine, Sequence
from hashlib import sha1
from typing import Any, TypeVar

from redis.asyncio import Redis
from redis.exceptions import NoScriptError

_TURNS_TO_SEND = 12  # Of the event loop, by which the client has written a request.

_T = TypeVar("_T")


class Script:
    """It is always given the same keys, so most of a request is packed once."""

    def __init__(self, redis: Redis, source: str, keys: Sequence[str]) -> None:
        self._redis, self._source = redis, source
        words = ("EVALSHA", sha1(source.encode(), usedforsecurity=False).hexdigest(), str(len(keys)), *keys)
        self._words, self._opening = len(words), b"".join(_packed([word.encode() for word in words]))

    async def __call__(self, *arguments: bytes) -> bytes:
        request = b"".join([b"*%d\r\n" % (self._words + len(arguments)), self._opening, *_packed(arguments)])
        try:
            return await self._send(request)
        except NoScriptError:
            await self._redis.script_load(self._source)
            return await self._send(request)

    async def _send(self, request: bytes) -> bytes:
        """A connection closes itself after any fault or cancellation, so no reply is left on it."""
        pool: Any = self._redis.connection_pool
        connection = await pool.get_connection()
        try:
            await connection.send_packed_command(request)
            reply: bytes = await connection.read_response()
        finally:
            await pool.release(connection)
        return reply


def _packed(words: Sequence[bytes]) -> list[bytes]:
    return [part for word in words for part in (b"$%d\r\n" % len(word), word, b"\r\n")]


async def under_way(call: Coroutine[Any, Any, _T]) -> asyncio.Task[_T]:
    """Start a call, so that Redis works on it even while the caller keeps the event loop busy."""
    task = asyncio.create_task(call)
    try:
        for _ in range(_TURNS_TO_SEND):
            await asyncio.sleep(0)
    except asyncio.CancelledError:
        task.cancel()
        raise
    return task
