"""What in the ledger's Redis would get in Allot's way."""

from allot.reports.doctor import Finding
from allot.reports.sources import DEFAULT_REDIS_URL
from runtime.logs import redact
from runtime.settings import Settings
from scheduler.ledger.connection import REDIS_ERRORS, connect_redis
from scheduler.ledger.server import RedisServer


async def check_redis(settings: Settings) -> list[Finding]:
    """Check nothing unless a Redis is named: before Allot is installed there is none."""
    if settings.redis_url == DEFAULT_REDIS_URL:
        return []

    def finding(complaint: str, *, blocking: bool) -> Finding:
        subjects = [redact(settings.redis_url)]
        return Finding(topic="redis", message=f"{complaint}.", subjects=subjects, blocking=blocking)

    try:
        async with connect_redis(settings) as redis:
            server = await RedisServer.read(redis)
    except REDIS_ERRORS as error:
        return [finding(f"Redis does not answer, so it was not checked ({error})", blocking=False)]
    complaints = (
        (server.version_complaint(), True),
        (server.policy_complaint(), server.evicts_ledger),
        (server.memory_complaint(), True),
    )
    return [finding(complaint, blocking=blocking) for complaint, blocking in complaints if complaint]
