"""The webhook's picture of quotas and their use. It is advice only: the scheduler's commit is the guard."""

import asyncio
import logging
from collections.abc import Sequence

from redis.asyncio import Redis

from runtime.health import Backoff
from scheduler.core.constraints.quota.charges import least_charge
from scheduler.core.constraints.quota.usage import covering
from scheduler.core.view.node import Plane
from scheduler.core.view.request import DeviceRequest
from scheduler.core.view.view import View
from scheduler.ledger import JournalGapError, LedgerLostError
from scheduler.ledger.connection import REDIS_ERRORS
from scheduler.ledger.redis import RedisLedger
from scheduler.mirror import Mirror
from schemas.fact import Fact
from schemas.pod import Pod
from schemas.policy import Policy
from schemas.quota import Quota
from schemas.seat import Seat

_LEDGER_ERRORS = (LedgerLostError, JournalGapError, *REDIS_ERRORS)
_PATIENCE_SECONDS = 1

log = logging.getLogger(__name__)


class QuotaView(View):
    """Keeps only what quotas depend on, which in most clusters is a small part."""

    def set_fact(self, key: str, fact: Fact | None) -> None:
        is_gpu_pod = isinstance(fact, Pod) and any(container.resources for container in fact.containers)
        super().set_fact(key, fact if is_gpu_pod or isinstance(fact, Quota) else None)

    def set_seat(self, key: str, seat: Seat | None) -> None:
        super().set_seat(key, seat if seat and (seat.shared or seat.victims) else None)


def excess(view: View, pod: Pod, requests: Sequence[DeviceRequest]) -> str:
    """Name the limits that the pod breaks on any card, even once the pods that are leaving have left."""
    cost, broken = least_charge(requests), []
    for limit in covering(view, pod):
        asked, used = cost.get(limit.resource, 0), limit.used(view, Plane.NEXT)
        if asked and used + asked > limit.limit:
            # A percentage, or a whole card, comes to a figure only once the card is known.
            vague = any(
                each.share.memory_percent and each.vendor.memory_resource == limit.resource
                for each in requests
            )
            broken.append(limit.describe(used, asked, exact=not vague))
    return " and ".join(broken)


class Usage:
    def __init__(self) -> None:
        self._mirror: Mirror | None = None  # None while the ledger is away.

    async def excess(self, pod: Pod, requests: Sequence[DeviceRequest]) -> str:
        mirror = self._mirror
        if mirror is None or not excess(mirror.view, pod, requests):
            return ""
        # A denial is final, so it never rests on a view that lags.
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                await mirror.catch_up((await mirror.ledger.status()).position)
        except _LEDGER_ERRORS:
            return ""
        return excess(mirror.view, pod, requests)

    async def follow(self, redis: Redis, policy: Policy) -> None:
        backoff, away = Backoff(longest=1), False
        while True:
            try:
                self._mirror = mirror = await _load(RedisLedger(redis), policy)
                log.info("following quotas in the ledger")
                backoff.reset()
                away = False
                await mirror.follow_forever()
            except _LEDGER_ERRORS as error:
                self._mirror = None
                if not away:
                    log.warning("leaving quota to the scheduler: %s", str(error) or "the ledger is not ready")
                away = True
                await backoff.wait()


async def _load(ledger: RedisLedger, policy: Policy) -> Mirror:
    await ledger.visit()
    if not (await ledger.status()).ready:
        raise LedgerLostError
    view = QuotaView(policy)
    async for page in ledger.snapshot_pages():
        view.follow(page)
    return Mirror(ledger, view)
