"""The connection to the ledger's Redis."""

from redis.asyncio import Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import RedisError

from runtime.settings import Settings
from schemas.errors import InputError

REDIS_ERRORS = (RedisError, OSError)


def connect_redis(settings: Settings) -> Redis:
    """Return a client that connects on first use, and leaves retries to its caller."""
    try:
        client: Redis = Redis.from_url(
            settings.redis_url,
            protocol=2,
            socket_timeout=5,
            socket_connect_timeout=3,
            retry=Retry(NoBackoff(), 0),
        )
    except ValueError as error:
        raise InputError(f"redis_url cannot be used ({error}). Write it like redis://host:6379") from None
    return client
