"""A Redis that is short of memory."""

from contextlib import asynccontextmanager

MIB = 2**20
MANY_LABELS = {f"example.com/label-{i}": "x" * 60 for i in range(400)}


@asynccontextmanager
async def headroom(redis, size, policy="noeviction"):
    """Let Redis use this many bytes more than it does now."""
    used = (await redis.info("memory"))["used_memory"]
    await redis.config_set("maxmemory-policy", policy)
    await redis.config_set("maxmemory", used + size)
    try:
        yield
    finally:
        await redis.config_set("maxmemory", 0)
        await redis.config_set("maxmemory-policy", "noeviction")
