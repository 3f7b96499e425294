"""What the ledger needs of its Redis. It is read from INFO, since hosted services disable CONFIG."""

from typing import Any

import msgspec
from redis.asyncio import Redis

_OLDEST_VERSION = (6, 2)  # For XTRIM MINID.
_NEARLY_FULL = 0.9


class RedisServer(msgspec.Struct, frozen=True, kw_only=True):
    """Each complaint is empty if all is well."""

    redis_version: str = ""
    used_memory: int = 0
    maxmemory: int = 0  # 0 is no limit.
    maxmemory_policy: str = "noeviction"
    evicted_keys: int = 0

    @classmethod
    async def read(cls, redis: Redis) -> "RedisServer":
        client: Any = redis
        info = await client.info()
        return msgspec.convert(info | {"redis_version": str(info.get("redis_version", ""))}, cls)

    @property
    def evicts_ledger(self) -> bool:
        """The volatile policies take only keys with an expiry. Ours are leases, which are taken again."""
        return self.maxmemory > 0 and self.maxmemory_policy.startswith("allkeys")

    @property
    def usage(self) -> str:
        return f"{self.used_memory / 2**20:.1f} of {self.maxmemory / 2**20:.1f} MiB"

    def version_complaint(self) -> str:
        version = tuple(int(part) for part in self.redis_version.split(".")[:2] if part.isdecimal())
        if not version or version >= _OLDEST_VERSION:
            return ""
        return f"Redis is version {self.redis_version}, and Allot needs 6.2 or later. Upgrade it"

    def policy_complaint(self) -> str:
        if not self.maxmemory or self.maxmemory_policy == "noeviction":
            return ""
        loss = (
            "the ledger's keys, and each loss costs a rebuild"
            if self.evicts_ledger
            else "the workers' leases"
        )
        return (
            f"Redis has maxmemory-policy {self.maxmemory_policy}, so when it is full it drops {loss}. "
            "Set maxmemory-policy to noeviction"
        )

    def memory_complaint(self) -> str:
        if not self.maxmemory or self.used_memory < self.maxmemory * _NEARLY_FULL:
            return ""
        return (
            f"Redis uses {self.usage}, and no pod is placed while the cluster's state does not fit. "
            "Raise maxmemory"
        )
