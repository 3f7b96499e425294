"""The connection to the ledger's Redis or Valkey: direct, or to the master that Sentinels name."""

import ssl
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any
from urllib.parse import SplitResult, unquote

from redis.asyncio import Redis, Sentinel
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import RedisError

from runtime.access import addresses_of, login_of, split_url, tls_context, without_login
from runtime.settings import Settings
from schemas.errors import InputError

REDIS_ERRORS = (RedisError, OSError)

_SCHEMES = ("redis", "rediss", "redis+sentinel", "rediss+sentinel", "unix")
_SENTINEL_PORT = 26379


@asynccontextmanager
async def connect_redis(settings: Settings) -> AsyncIterator[Redis]:
    """Give a client that connects on first use, and leaves retries to its caller."""
    url = split_url(settings.redis_url, "redis_url", _SCHEMES)
    transport = {
        "protocol": 2,
        "socket_timeout": 5,
        "socket_connect_timeout": 3,
        "retry": Retry(NoBackoff(), 0),
        **_tls_options(settings, url),
    }
    async with AsyncExitStack() as stack:
        if url.scheme.endswith("+sentinel"):
            client, sentinels = _through_sentinels(settings, url, transport)
            for sentinel in sentinels:
                stack.push_async_callback(sentinel.aclose)
        else:
            client = _direct(settings, url, transport)
        stack.push_async_callback(client.aclose)
        yield client


def _tls_options(settings: Settings, url: SplitResult) -> dict[str, Any]:
    ca, cert, key = files = settings.redis_ca_file, settings.redis_cert_file, settings.redis_key_file
    if not url.scheme.startswith("rediss"):
        if any(files):
            raise InputError(
                "TLS files are given for Redis, but redis_url is not encrypted. "
                "Begin it with rediss:// or rediss+sentinel://"
            )
        return {}
    tls_context("redis", *files)  # The client would read them only on connecting, and retry for ever.
    return {
        "ssl_ca_certs": ca or None,
        "ssl_certfile": cert or None,
        "ssl_keyfile": key or None,
        "ssl_check_hostname": True,
        "ssl_include_verify_flags": [ssl.VERIFY_X509_PARTIAL_CHAIN],  # An intermediate authority is enough.
    }


def _login(settings: Settings, url: SplitResult) -> dict[str, Any]:
    user, password = login_of(url)
    return {
        "username": settings.redis_user or user or None,
        "password": settings.redis_password or password or None,
    }


def _direct(settings: Settings, url: SplitResult, transport: dict[str, Any]) -> Redis:
    try:
        client: Redis = Redis.from_url(without_login(url), **transport, **_login(settings, url))
    except ValueError:
        raise InputError(
            "redis_url has several hosts, or an option that cannot be used. "
            "Write it like redis://host:6379/0 or redis+sentinel://host1,host2/master"
        ) from None
    return client


def _through_sentinels(
    settings: Settings, url: SplitResult, transport: dict[str, Any]
) -> tuple[Redis, list[Redis]]:
    master, _, database = url.path.strip("/").partition("/")
    if not master or url.query or not (database or "0").isdecimal():
        raise InputError(
            "redis_url must end with the master's name and, if need be, a database's number. "
            "Write it like redis+sentinel://host1:26379,host2:26379/master/0"
        )
    transport = transport | {"ssl": url.scheme.startswith("rediss")}
    manager = Sentinel(
        [(host, port or _SENTINEL_PORT) for host, port in addresses_of(url)],
        sentinel_kwargs=transport | {"password": settings.redis_sentinel_password or None},
    )
    client = manager.master_for(unquote(master), db=int(database or 0), **transport, **_login(settings, url))
    return client, list(manager.sentinels)
